"""The lasso, solved through solver files in both modes."""

from pathlib import Path

import numpy as np

import pycaffe_lite as caffe

SAMPLES, FEATURES, TRUE_FEATURES, PENALTY, ITERATIONS = 100, 50, 20, 0.3, 600
SOLVER = f"""
base_lr: 0.01  momentum: 0.9  lr_policy: "fixed"
regularization_type: "L1"  weight_decay: {PENALTY}
net_param {{
  layer {{ name: "data"  type: "Input"  top: "a"  top: "b"
    input_param {{ shape {{ dim: [{SAMPLES}, {FEATURES}] }} shape {{ dim: [{SAMPLES}, 1] }} }} }}
  layer {{ name: "fit"  type: "InnerProduct"  bottom: "a"  top: "fit"
    inner_product_param {{ num_output: 1  bias_term: false }} }}
  layer {{ name: "loss"  type: "EuclideanLoss"  bottom: "fit"  bottom: "b"  top: "loss" }}
}}
"""


def problem():
    random = np.random.RandomState(0)
    a = random.standard_normal((SAMPLES, FEATURES))
    truth = random.normal(0, 10, TRUE_FEATURES)
    return a, a[:, :TRUE_FEATURES] @ truth + random.standard_normal(SAMPLES)


def coordinate_descent(a, b):
    w = np.zeros(FEATURES)
    for _ in range(300):
        for j, column in enumerate(a.T):
            pull = column @ (b - a @ w + column * w[j]) / SAMPLES
            w[j] = np.sign(pull) * max(0, abs(pull) - PENALTY) / (column @ column / SAMPLES)
    return w


def path_of(mode, a, b):
    """The weights after each iteration."""
    (file := Path(f"lasso_{mode.lower()}.prototxt")).write_text(
        f"{SOLVER}regularization_mode: {mode}"
    )
    solver = caffe.get_solver(file)
    solver.net.blobs["a"].data[...], solver.net.blobs["b"].data[:, 0] = a, b
    path = []
    solver.listeners.append(lambda _: path.append(solver.net.params["fit"][0].data[0].copy()))
    solver.step(ITERATIONS)
    return np.array(path)


def study(figure):
    """Draws the two runs, and returns a table."""
    a, b = problem()
    best = coordinate_descent(a, b)
    rows = [
        ("Method", "Exact zeros", "Largest error"),
        ("Coordinate descent", (best == 0).sum(), ""),
    ]
    figure.set_size_inches(9, 3.2)
    error_axes, zero_axes = figure.subplots(1, 2)
    for mode in ("SUBGRADIENT", "PROXIMAL"):
        path = path_of(mode, a, b)
        errors, zeros = abs(path - best).max(axis=1), (path == 0).sum(axis=1)
        error_axes.semilogy(errors, label=mode.lower())
        zero_axes.plot(zeros, label=mode.lower())
        rows.append((mode.title(), zeros[-1], f"{errors[-1]:.0e}"))
    zero_axes.axhline((best == 0).sum(), color="grey", linestyle=":", label="at the optimum")
    error_axes.set(xlabel="iteration", ylabel="largest error in a coefficient")
    error_axes.yaxis.set_major_formatter("{x:g}")
    zero_axes.set(xlabel="iteration", ylabel="exact zeros")
    zero_axes.legend()
    return rows
