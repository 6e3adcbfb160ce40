"""Fused steps against the same layers run one at a time, as they are for a watcher."""

from itertools import product

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.core.registry import layer_class
from pycaffe_lite.errors import NetError
from pycaffe_lite.net.fusion import steps_of
from pycaffe_lite.schema import messages as pb
from tests.support import assert_close, conv, dense, inputs, layer, make_net

SCALE = 'scale_param { bias_term: true filler { type: "gaussian" } bias_filler { value: 0.2 } }'
RELU = layer("ReLU", "y", "y")
ENDINGS = {
    "": 2,
    RELU: 3,
    layer("ReLU", "y", "y", "relu_param { negative_slope: 0.2 }"): 3,
    layer("ReLU", "y", "y", "relu_param { negative_slope: -0.2 }"): 2,
    layer("ReLU", "y", "y", "propagate_down: false"): 3,
    RELU + layer("TanH", "y", "y"): 3,
}


def chain(source="y", ending=RELU, phase=caffe.TRAIN):
    caffe.set_random_seed(0)
    net = make_net(
        inputs(data=(4, 3, 6, 6), target=(4, 2))
        + conv("data", source, 5)
        + layer("BatchNorm", source, "y", name="norm")
        + layer("Scale", "y", "y", SCALE)
        + ending
        + dense("y", "guess", 2)
        + layer("EuclideanLoss", "guess target", "loss"),
        phase,
    )
    net.blobs["data"].data[...] = np.random.default_rng(0).normal(size=(4, 3, 6, 6))
    for blob in net.params["norm"]:
        blob.data[...] = 1
    return net


def contents(net):
    blobs = [*net.blobs.values(), *(blob for blobs in net.params.values() for blob in blobs)]
    del blobs[len(net.blobs) + 1]  # The gradient of a bias before BatchNorm is rounding noise.
    return [array for blob in blobs for array in (blob.data, blob.diff)]


@pytest.mark.parametrize(
    ("source", "ending", "phase"), list(product("xy", ENDINGS, [caffe.TRAIN, caffe.TEST]))
)
@pytest.mark.parametrize("stop", [None, "scale"])
def test_every_blob_ends_the_same(source, ending, phase, stop):
    net, watched = chain(source, ending, phase), chain(source, ending, phase)
    watched.before_forward(lambda position: None)
    assert len(net.nodes) - len(steps_of(net.graph, net.nodes)) == ENDINGS[ending] - 1
    for each in (net, watched):
        each.forward()
        each.backward(end=stop)
    for found, expected in zip(contents(net), contents(watched), strict=True):
        assert_close(found, expected, 1e-5)


def test_a_reshape_between_the_passes_is_refused():
    net = chain()
    net.forward()
    net.blobs["y"].reshape(400, 5, 4, 4)
    with pytest.raises(NetError, match="run forward before backward"):
        net.backward(start="relu")


@pytest.mark.parametrize("kind", ["BatchNorm", "Scale", "ReLU"])
def test_a_subclasses_own_forward_is_not_fused_away(kind, monkeypatch):
    calls = []

    class Counting(layer_class(pb.LayerParameter(type=kind))):
        def forward(self, bottom, top):
            calls.append(self.name)
            super().forward(bottom, top)

    def choose(spec):
        return Counting if spec.type == kind else layer_class(spec)

    monkeypatch.setattr("pycaffe_lite.graph.graph.layer_class", choose)
    chain().forward()
    assert len(calls) == 1
