"""The fillers that cannot match Caffe 1.0 bit for bit, against their definitions."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.core.fillers import fill
from pycaffe_lite.schema import messages as pb


def filled(shape, **settings):
    caffe.set_random_seed(0)
    fill(blob := caffe.Blob(shape), pb.FillerParameter(**settings))
    return blob.data


@pytest.mark.parametrize(
    ("settings", "mean", "variance"),
    [
        ({"type": "gaussian", "mean": 3, "std": 2}, 3, 4),
        ({"type": "msra"}, 0, 2 / 1000),
        ({"type": "msra", "variance_norm": "FAN_OUT"}, 0, 2 / 2000),
        ({"type": "msra", "variance_norm": "AVERAGE"}, 0, 2 / 1500),
    ],
)
def test_normal_fillers(settings, mean, variance):
    z = (filled((80, 40, 5, 5), **settings) - mean) / np.sqrt(variance)
    assert abs(z.mean()) < 0.02
    assert abs(z.var() - 1) < 0.02
    assert abs(np.mean(abs(z) < 1) - 0.6827) < 0.01


def test_sparse_keeps_that_many_of_each_column():
    assert abs(np.count_nonzero(filled((100, 1000), type="gaussian", sparse=15)) / 1000 - 15) < 0.5


@pytest.mark.parametrize("tent", [[0.5, 0.5], [0.5, 1, 0.5], [0.25, 0.75, 0.75, 0.25]])
def test_bilinear_is_symmetric(tent):
    found = filled((2, 1, len(tent), len(tent)), type="bilinear")
    np.testing.assert_array_equal(found[1, 0], np.outer(tent, tent))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"type": "xaiver"}, "'xaiver'; it must be one of"),
        ({"type": "uniform", "min": 2}, "cannot draw from min 2"),
        ({"type": "gaussian", "std": 0}, "std must be above 0"),
        ({"type": "xavier", "sparse": 1}, "only the gaussian"),
        ({"type": "bilinear"}, "square 2-D kernels"),
    ],
)
def test_bad_fillers(settings, message):
    with pytest.raises(caffe.CaffeError, match=message):
        filled((2, 3), **settings)
