"""A step that is replayed from a list of kernels gives the bits of one that runs through Python."""

from random import Random

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.backends.cpu import TunedBackend
from pycaffe_lite.core.storage import Storage
from pycaffe_lite.net import execution
from tests.properties.nets import random_net
from tests.properties.support import trained
from tests.support import conv, dense, inputs, layer, make_net

PASSES = 16


def passes(net, seed, meddling=0.0):
    """Each pass has new inputs, weights and gradients. Blobs are read in a way that pins none."""
    r, generator, seen = Random(seed), np.random.default_rng(seed), []
    caffe.set_random_seed(seed)
    params = [parameter.blob for parameter in net.parameters]
    for _ in range(PASSES):
        for name in net.inputs:
            net.blobs[name].values.assign(generator.standard_normal(net.blobs[name].shape))
        net.run_forward()
        for name in net.outputs:
            net.blobs[name].grads.assign(generator.standard_normal(net.blobs[name].shape))
        net.run_backward()
        seen += [net.blobs[name].values.read_any().copy() for name in net.outputs]
        for blob in params:
            seen.append(blob.grads.read().copy())
            blob.values.update()[...] *= r.uniform(0.9, 1.1)
        if r.random() < meddling:
            blob = r.choice([*net.blobs.values(), *params])
            seen.append(
                r.choice(
                    [blob.values.read, blob.grads.read, blob.values.expose, blob.grads.expose]
                )().copy()
            )
    return seen + [x.copy() for blob in net.blobs.values() for x in (blob.data, blob.diff)]


def assert_same_unreplayed(build, monkeypatch, *args):
    found = passes(build(), *args)
    monkeypatch.setattr(execution, "for_host", list)
    np.testing.assert_equal(found, passes(build(), *args))


@pytest.mark.parametrize("seed", range(50))
def test_random_nets(seed, monkeypatch):
    sketch = random_net(Random(seed))
    assert_same_unreplayed(lambda: trained(sketch), monkeypatch, seed, seed % 2 * 0.2)


WIDE = (
    inputs(x=(4, 32, 16, 16))
    + conv("x", "a", 36, "kernel_size: 3 pad: 1")
    + layer("PReLU", "a", "a")
    + conv("a", "b", 36, "kernel_size: 3 pad: 1 group: 36")
    + conv("b", "c", 36, "kernel_size: 3 stride: 2 group: 36")
    + dense("c", "y", 5)
)
RECURRENT = inputs(x=(3, 2, 4), cont=(3, 2), static=(2, 5), h=(1, 2, 6), c=(1, 2, 6)) + layer(
    "LSTM",
    "x cont static h c",
    "y h_end c_end",
    'recurrent_param { num_output: 6 expose_hidden: true weight_filler { type: "xavier" } }',
)


POOLED = inputs(x=(4, 8, 10, 10)) + conv("x", "a", 9, "kernel_size: 5 pad: 1")
POOLED += layer("Pooling", "a", "y", "pooling_param { kernel_size: 2 stride: 2 }")


@pytest.mark.parametrize("text", [WIDE, RECURRENT, POOLED], ids=["wide", "recurrent", "pooled"])
def test_kernels_that_random_nets_lack(text, monkeypatch):
    def build():
        caffe.set_random_seed(0)
        return make_net("force_backward: true " + text)

    assert_same_unreplayed(build, monkeypatch, 0)


def test_steady_passes_do_not_go_through_the_layers(monkeypatch):
    net = make_net("force_backward: true " + WIDE)
    passes(net, 0)
    for _ in range(4):
        net.run_forward(), net.run_backward()
    for kernel in ("convolve", "convolve_weight_grad"):
        monkeypatch.setattr(TunedBackend, kernel, None)
    before = net.params["a"][0].grads.read().copy()
    net.run_forward(), net.run_backward()
    assert (net.params["a"][0].grads.read() != before).any()


def test_ctrl_c_while_blobs_trade_arrays_leaves_each_its_own(monkeypatch):
    def gradient():
        net.clear_param_diffs(), net.run_forward(), net.run_backward()
        return [parameter.blob.grads.read().copy() for parameter in net.parameters]

    def place_until_interrupted(storage, placement):
        place(storage, placement)
        monkeypatch.undo()
        raise KeyboardInterrupt

    net, place = make_net("force_backward: true " + WIDE), Storage.place
    net.blobs["x"].data[...] = np.random.default_rng(0).standard_normal((4, 32, 16, 16))
    net.blobs["y"].diff[...] = 1
    *_, right = (gradient() for _ in range(PASSES))
    monkeypatch.setattr(Storage, "place", place_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        gradient()
    np.testing.assert_equal([gradient() for _ in range(4)], [right] * 4)
