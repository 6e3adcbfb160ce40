"""Working in place, or under a layer that does, changes no result."""

import numpy as np
import pytest

from tests.parity.cases.between import CHANGE_SHAPE, KEEP_SHAPE, surrounded
from tests.support import assert_close, layer, make_net, randomize

IN_MASTER = [("Swish", "a", ""), ("Clip", "a", "clip_param { min: -1 max: 1 }")]


def results(kind, bottoms, settings, names):
    """The layer stands between one that needs its own top and one that overwrites the layer's."""
    first, second, third = names
    middle = (
        layer("TanH", "a", first, name="before")
        + layer(kind, bottoms.replace("a", first), second, settings, name="it")
        + layer("Sigmoid", second, third, name="after")
    )
    net = make_net(surrounded(middle, third))
    parameters = [blob for blobs in net.params.values() for blob in blobs]
    x, y = net.blobs["x"], net.blobs[f"{third}_out"]
    for seed in range(2):
        randomize([x, *parameters], seed)
        net.forward()
        y.diff[...] = np.cos(np.arange(y.count)).reshape(y.shape)
        net.backward()
    return [y.data, x.diff, *(blob.diff for blob in parameters)]


@pytest.mark.parametrize("case", KEEP_SHAPE + IN_MASTER + CHANGE_SHAPE, ids=lambda case: case[0])
def test_same_as_with_separate_blobs(case, backend):
    expected = results(*case, "pqr")
    for names in ["aqq"] if case in CHANGE_SHAPE else ["aqq", "aaa", "aar"]:
        for found, wanted in zip(results(*case, names), expected, strict=True):
            assert_close(found, wanted, 1e-5, names)


def test_mvn_keeps_its_shape_in_place(backend):
    flat = layer("Flatten", "a", "y", "flatten_param { axis: 2 }")
    net = make_net(surrounded(flat + layer("MVN", "y", "y")))
    randomize([net.blobs["x"]])
    assert_close(net.forward()["y"].std(axis=2), np.ones((2, 3)), 1e-5)
