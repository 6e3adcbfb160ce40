"""Weights of batch normalizations that store their blobs in another order, shape or form."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.export import export_files
from pycaffe_lite.export.verify import open_session
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import encode_array, write_message
from tests.support import assert_close, inputs, layer, make_net

FILLERS = "bn_param { slope_filler { value: 1 } }"


def store(**layers):
    net = pb.NetParameter()
    for name, arrays in layers.items():
        stored = net.layer.add(name=name)
        for array in arrays:
            encode_array(stored.blobs.add(), np.asarray(array))
    write_message("weights", net)


def draw(channels):
    """An input; the scale, shift, mean and variance; and the output."""
    random = np.random.RandomState(0)
    x = random.standard_normal((2, channels, 3, 4)).astype(np.float32)
    scale, shift, mean, variance = parts = random.uniform(0.5, 2, (4, channels, 1, 1))
    return x, parts.reshape(4, channels), scale * (x - mean) / np.sqrt(variance + 1e-5) + shift


def assert_gives(text, x, y, fork=None):
    net = make_net(inputs(x=x.shape) + text, caffe.TEST, weights="weights", fork=fork)
    assert_close(net.forward(x=x)["y"], y, 1e-5)
    export_files("net.prototxt", "weights", "net.onnx", fork=fork)
    assert_close(open_session("net.onnx").run(["y"], {"x": x})[0], y, 1e-5)
    return net


@pytest.mark.parametrize("settings", ["", "batch_norm_param { scale_filler { value: 1 } }"])
@pytest.mark.parametrize("shape", [(-1,), (1, -1, 1, 1)])
@pytest.mark.parametrize("channels", [1, 3])
def test_digits_order(settings, shape, channels):
    x, parts, y = draw(channels)
    store(y=[array.reshape(shape) for array in (*parts, np.zeros(1))])
    assert_gives(text := layer("BatchNorm", "x", "y", settings), x, y).save("weights")
    if settings:
        assert_gives(text, x, y)


@pytest.mark.parametrize("counter", [0, 1])
def test_the_later_order_with_one_channel(counter):
    x, (scale, shift, mean, variance), y = draw(1)
    store(y=[mean, variance, [counter], scale, shift])
    assert_gives(layer("BatchNorm", "x", "y", "batch_norm_param { scale_bias: true }"), x, y)


def test_a_wider_layer_shows_the_order_of_one_with_one_channel():
    x, (scale, shift, mean, variance), y = draw(1)
    store(y=[scale, shift, [1], variance, [7]], wide=[*draw(3)[1], [7]])
    assert_gives(layer("BatchNorm", "x", "y"), x + (1 - mean).astype(np.float32), y)


@pytest.mark.parametrize("settings", ["", FILLERS])
def test_variances_in_rows(settings):
    x, parts, y = draw(3)
    store(y=parts[:, None])
    assert_gives(layer("BN", "x", "y", settings), x, y)


@pytest.mark.parametrize(("head", "fork"), [("", "dgd"), ("richness: 300 ", None)])
@pytest.mark.parametrize("settings", ["", FILLERS])
def test_inverse_deviations(head, fork, settings):
    x, parts, y = draw(3)
    parts[3] = (parts[3] + 1e-5) ** -0.5
    store(y=parts[:, None])
    assert_gives(head + layer("BN", "x", "y", settings), x, y, fork)


def test_training_averages_inverse_deviations(backend):
    x = draw(3)[0]
    net = make_net(inputs(x=x.shape) + layer("BN", "x", "y", FILLERS), fork="dgd")
    net.forward(x=x), net.forward(x=2 * x)
    first, second = ((n * n * x.var((0, 2, 3), ddof=1) + 1e-5) ** -0.5 for n in (1, 2))
    assert_close(net.params["y"][3].data.ravel(), 0.9 * first + 0.1 * second, 1e-5)
