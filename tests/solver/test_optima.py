"""In float64, every rule's proximal mode meets the optimality conditions to nine digits."""

import numpy as np
import pytest

from pycaffe_lite import backends
from pycaffe_lite.backends.reference import Backend
from tests.solver.test_proximal import RULES, SAMPLES, A, B
from tests.support import inputs, layer, make_solver

GROUPS, GROUP_SIZE = 10, 5
# The weights are a parameter of ten rows of five, so that a row is a group.
NET = (
    inputs(a=(SAMPLES, GROUPS, GROUP_SIZE), b=(SAMPLES,))
    + layer("Scale", "a", "terms", "scale_param { num_axes: 2 filler { value: 0 } }")
    + layer("Reduction", "terms", "fit", "reduction_param { axis: 1 }")
    + layer("EuclideanLoss", "fit b", "loss")
)


def residual(w, l1, l2, group):
    """How far the loss's gradient is from one that the penalties could cancel, for each group."""
    grad = (A.T @ (A @ w.ravel() - B) / SAMPLES).reshape(w.shape) + l2 * w
    size = np.linalg.norm(w, axis=1, keepdims=True)
    grad += group * w / np.where(size > 0, size, 1)
    left = np.where(w != 0, grad + l1 * np.sign(w), np.maximum(0, abs(grad) - l1))
    return np.maximum(0, np.linalg.norm(left, axis=1) - group * (size[:, 0] == 0))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("kind", "decay", "group"),
    [("L1", 0.25, 0), ("L1", 0, 0.625), ("L1", 0.125, 0.5), ("L2", 0.0625, 1)],
)
def test_optimality(rule, kind, decay, group):
    with backends.using(Backend(np, np.float64)):
        solver = make_solver(
            NET,
            f'type: "{rule}" {RULES[rule]} lr_policy: "fixed" regularization_mode: PROXIMAL '
            f'regularization_type: "{kind}" weight_decay: {decay} group_decay: {group}',
        )
        solver.net.blobs["a"].data.flat, solver.net.blobs["b"].data[...] = A, B
        w, limit = solver.net.params["terms"][0].data, 1e-9 * max(decay, group)
        penalties = (decay, 0, group) if kind == "L1" else (0, decay, group)
        while residual(w, *penalties).max() > limit and solver.iter < 20_000:
            solver.step(100)
    assert residual(w, *penalties).max() <= limit
    assert (w == 0).all(axis=1).any()
