"""Passes that start or end inside a net, as scripts that look into one run them."""

import numpy as np
import pytest

from tests.support import assert_close, conv, dense, inputs, layer, make_net

START = "force_backward: true " + inputs(x=(2, 2, 4, 4)) + conv("x", "a", 3)


def normal(shape):
    return np.random.RandomState(0).standard_normal(shape)


@pytest.mark.parametrize("kind", ["Sigmoid", "BatchNorm", "Softmax"])
def test_backward_from_a_layer_whose_top_would_be_overwritten(backend, kind):
    text = START + layer(kind, "a", "a", name="inner")
    whole, short = make_net(text + layer("ReLU", "a", "a")), make_net(text)
    short.share_with(whole)
    whole.forward()
    for net in (whole, short):
        net.blobs["x"].reshape(3, 2, 4, 4)
        net.forward(end="inner", x=normal((3, 2, 4, 4)))
        net.blobs["a"].diff[...] = normal((3, 3, 2, 2))
    assert_close(whole.backward(start="inner")["x"], short.backward()["x"], 1e-6)

    # With every output's gradient at 1, ReLU passes on 1 where its output is above 0.
    short.blobs["a"].diff[...] = whole.forward(start="relu")["a"] > 0
    assert_close(whole.backward(a=np.ones((3, 3, 2, 2)))["x"], short.backward()["x"], 1e-6)


@pytest.mark.parametrize(
    "rest",
    [
        dense("a", "y", 2) + dense("a", "z", 2),
        layer("Flatten", "a", "flat") + dense("flat", "y", 2),
    ],
)
def test_a_write_reaches_a_pass_that_starts_after_a_split_or_a_view(backend, rest):
    net = make_net(START + rest)
    assert all(blob.data.size for blob in net.blobs.values())  # Python now holds them all.
    net.forward()
    net.blobs["a"].data[...] = normal((2, 3, 2, 2))
    weights, bias = (blob.data for blob in net.params["y"])
    assert_close(net.forward(start="y")["y"], normal((2, 12)) @ weights.T + bias, 1e-6)


def test_looking_at_a_view_that_is_not_reshaped_yet_loses_no_input(backend):
    net = make_net(inputs(x=(4, 3, 2)) + layer("Flatten", "x", "flat"))
    net.blobs["x"].reshape(2, 3, 2)
    net.blobs["x"].data[...] = 1
    assert net.blobs["flat"].data.shape == (4, 6)
    np.testing.assert_array_equal(net.forward()["flat"], np.ones((2, 6)))
