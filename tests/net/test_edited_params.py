"""A script's edits to `net.params` reach everything that reads a net's weights."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import pycaffe_lite as caffe
from tests.support import assert_close, conv, dense, inputs, layer, make_net, make_solver

BODY = conv("x", "a", 3, "kernel_size: 1") + dense("a", "y", 2)
NET = inputs(x=(2, 2, 2, 2)) + BODY
NOISE = 'dummy_data_param { shape { dim: [2, 2, 2, 2] } data_filler { type: "uniform" } }'
SOURCE = layer("DummyData", "", "x", NOISE)
NORMALIZED = SOURCE + BODY + layer("BatchNorm", "y", "z")
X = np.arange(16, dtype=np.float32).reshape(2, 2, 2, 2)


def replace(net):
    net.params["a"][0] = make_net(NET).params["a"][0]


# Caffe's passes take no notice of a blob that was added, or of a new shape with as many values.
EDITS = pytest.mark.parametrize(
    "edit",
    [
        replace,
        lambda net: net.params["a"].add_blob(5, 5),
        lambda net: net.params["a"][0].reshape(6),
    ],
    ids=["replaced", "added", "reshaped"],
)
USES = {
    "export": lambda net: caffe.export_onnx(net, "net.onnx"),
    "shrink": lambda net: caffe.shrink(net, "small"),
    "sparsity": caffe.measure_sparsity,
    "recalibrate": lambda net: caffe.recalibrate(net, 1),
}


def with_a_dead_filter(edit):
    edit(net := make_net(NET, caffe.TEST))
    net.params["a"][0].data.flat[:2] = 0
    return net


@EDITS
def test_export(edit):
    caffe.export_onnx(net := with_a_dead_filter(edit), "net.onnx")
    (found,) = onnxruntime.InferenceSession("net.onnx").run(None, {"x": X})
    assert_close(found, net.forward(x=X)["y"], 1e-5)


@EDITS
def test_shrink(edit):
    report = caffe.shrink(net := with_a_dead_filter(edit), "small")
    assert report.widths["a"] == (3, 2)
    small = caffe.Net(report.model, report.weights, caffe.TEST)
    assert_close(small.forward(x=X)["y"], net.forward(x=X)["y"], 1e-5)


@EDITS
def test_sparsity(edit):
    counts = caffe.measure_sparsity(with_a_dead_filter(edit)).layers["a"]
    assert (counts.weights, counts.zeros, counts.dead_units, counts.multiply_adds) == (6, 2, 1, 24)


@EDITS
def test_recalibrate(edit):
    edit(net := make_net(NORMALIZED))
    net.params["z"].add_blob(4)
    net.params["a"][0].data[...] = 0  # So every sample gives the same y.
    expected = net.forward(end="y")["y"][0]
    caffe.recalibrate(net, 2)
    assert_close(net.params["z"][0].data / net.params["z"][2].data, expected, 1e-5)


@pytest.mark.parametrize("use", USES)
def test_a_missing_blob_is_named(use):
    del (net := make_net(NORMALIZED)).params["a"][1]
    with pytest.raises(caffe.CaffeError, match=r"'a'.*its blobs have shapes \[\(3, 2, 1, 1\)\], "):
        USES[use](net)


def test_a_snapshot_refuses_a_new_blob_that_is_not_finite():
    solver = make_solver(SOURCE + BODY, 'lr_policy: "fixed"')
    replace(solver.net)
    solver.net.params["a"][0].data[0] = np.nan
    with pytest.raises(caffe.CaffeError, match=r"'a'.*not finite"):
        solver.snapshot()
    assert not list(Path().glob("*.caffemodel"))


def test_export_names_statistics_with_a_weight_of_zero():
    (net := make_net(NORMALIZED)).forward()
    net.params["z"][2].data[...] = 0
    with pytest.raises(caffe.CaffeError, match=r"'z'.*the third blob, is 0"):
        caffe.export_onnx(net, "net.onnx")
