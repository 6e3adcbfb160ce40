"""The proximal mode on the lasso and on ridge regression, whose optima mathematics gives."""

import numpy as np
import pytest

from tests.support import assert_close, inputs, layer, make_solver

SAMPLES, FEATURES, PENALTY = 100, 50, 0.3
RULES = {
    "SGD": "base_lr: 0.02 momentum: 0.9",
    "Nesterov": "base_lr: 0.02 momentum: 0.9",
    "AdaGrad": "base_lr: 3",
    "RMSProp": "base_lr: 0.05",
    "AdaDelta": "base_lr: 1 momentum: 0.95 delta: 0.01",
    "Adam": "base_lr: 0.05 momentum: 0.9",
}
NET = (
    inputs(a=(SAMPLES, FEATURES), b=(SAMPLES, 1))
    + layer("InnerProduct", "a", "fit", "inner_product_param { num_output: 1 bias_term: false }")
    + layer("EuclideanLoss", "fit b", "loss")
)

random = np.random.RandomState(0)
A = random.standard_normal((SAMPLES, FEATURES))
B = A[:, :20] @ random.normal(0, 10, 20) + random.standard_normal(SAMPLES)


def coordinate_descent():
    w = np.zeros(FEATURES)
    for _ in range(300):
        for j, column in enumerate(A.T):
            pull = column @ (B - A @ w + column * w[j]) / SAMPLES
            w[j] = np.sign(pull) * max(0, abs(pull) - PENALTY) / (column @ column / SAMPLES)
    return w


def regression(rule, penalty, mode="PROXIMAL", policy='lr_policy: "fixed"', decay=PENALTY):
    solver = make_solver(
        NET,
        f'type: "{rule}" {RULES[rule]} {policy} regularization_type: "{penalty}" '
        f"weight_decay: {decay} regularization_mode: {mode}",
    )
    solver.net.blobs["a"].data[...], solver.net.blobs["b"].data[:, 0] = A, B
    return solver


def fitted(solver, steps):
    solver.step(steps)
    return solver.net.params["fit"][0].data[0].copy()


@pytest.mark.parametrize("rule", RULES)
def test_l1_reaches_the_lasso_and_its_exact_zeros(rule):
    found, expected = fitted(regression(rule, "L1"), 4000), coordinate_descent()
    assert 10 < np.count_nonzero(expected == 0) < 35
    np.testing.assert_array_equal(found == 0, expected == 0)
    assert_close(found, expected, 1e-4)


@pytest.mark.parametrize("rule", RULES)
def test_l2_reaches_ridge(rule):
    expected = np.linalg.solve(A.T @ A / SAMPLES + PENALTY * np.eye(FEATURES), A.T @ B / SAMPLES)
    # At a constant rate, RMSProp and AdaDelta circle round the smallest coefficients.
    solver = regression(rule, "L2", policy='lr_policy: "step" stepsize: 3000 gamma: 0.05')
    assert_close(fitted(solver, 4000), expected, 1e-4)


def test_caffes_l1_gives_no_zeros():
    assert fitted(regression("SGD", "L1", "SUBGRADIENT"), 1000).all()


@pytest.mark.parametrize("rule", ["SGD", "Nesterov"])
def test_the_optimum_survives_a_rate_drop(rule):
    solver = regression(rule, "L1", policy='lr_policy: "step" stepsize: 1000 gamma: 0.1')
    assert_close(fitted(solver, 1010), coordinate_descent(), 1e-5)


@pytest.mark.parametrize("rule", RULES)
def test_without_a_penalty_the_modes_agree(rule, backend):
    proximal, plain = (
        regression(rule, "L1", mode, decay=0) for mode in ("PROXIMAL", "SUBGRADIENT")
    )
    np.testing.assert_array_equal(fitted(proximal, 20), fitted(plain, 20))


@pytest.mark.parametrize("rule", ["AdaGrad", "RMSProp", "Adam"])
@pytest.mark.parametrize("penalty", ["L1", "L2"])
def test_a_zero_gradient_does_not_erase_the_weights(rule, penalty, backend):
    solver = regression(rule, penalty)
    solver.net.blobs["a"].data[...], solver.net.params["fit"][0].data[...] = 0, 10
    assert ((fitted(solver, 1) > 6) & (fitted(solver, 0) < 10)).all()
