"""A new penalty is one class."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.solver.penalties import PENALTIES, Penalty
from tests.solver.test_proximal import FEATURES, PENALTY, SAMPLES, A, B, fitted, regression
from tests.support import assert_close


@pytest.fixture
def negative_part():
    class NegativePart(Penalty, name="NegativePart"):
        """decay · Σ min(w, 0)² / 2"""

        def slope(self, xp, w, decay):
            return decay * xp.minimum(w, 0)

        def shrink(self, xp, w, rate, decay):
            w[...] = xp.where(w < 0, w / (1 + rate * decay), w)

    yield
    del PENALTIES["NegativePart"]


def optimum():
    """Ridge regression on just those weights that come out negative."""
    w = np.zeros(FEATURES)
    for _ in range(20):
        w = np.linalg.solve(A.T @ A / SAMPLES + PENALTY * np.diag(w < 0), A.T @ B / SAMPLES)
    return w


@pytest.mark.parametrize("mode", ["SUBGRADIENT", "PROXIMAL"])
@pytest.mark.parametrize("rule", ["SGD", "AdaGrad"])
def test_a_new_penalty_reaches_its_optimum(rule, mode, negative_part):
    assert_close(fitted(regression(rule, "NegativePart", mode), 700), optimum(), 1e-4)


@pytest.mark.parametrize(("mode", "factor"), [("SUBGRADIENT", 1 - 0.006), ("PROXIMAL", 1 / 1.006)])
def test_fused_kernels_leave_it_to_the_plain_update(mode, factor, negative_part, backend):
    solver = regression("SGD", "NegativePart", mode)  # Its rate times its decay is 0.006.
    w = np.linspace(-1, 1, FEATURES)
    solver.net.blobs["a"].data[...], solver.net.params["fit"][0].data[...] = 0, w
    assert_close(fitted(solver, 1), np.where(w < 0, factor * w, w), 1e-6)


def test_an_unknown_type_lists_the_new_one(negative_part):
    with pytest.raises(caffe.CaffeError, match="one of L1, L2, NegativePart"):
        regression("SGD", "L3")


def test_a_name_is_not_taken_twice():
    with pytest.raises(caffe.CaffeError, match="already a penalty named 'L1'"):

        class Other(Penalty, name="L1"):
            pass
