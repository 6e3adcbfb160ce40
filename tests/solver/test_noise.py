"""`weight_noise`."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from tests.support import conv, data, dense, inputs, layer, make_solver, weights_of, write_digits

SOLVER = 'lr_policy: "fixed" random_seed: 1 snapshot_prefix: "s" '
WIDTH = 1001


def linear_fit(settings, param=""):
    """Each output is one weight plus its bias, and is pulled towards 0."""
    block = f"{param} inner_product_param {{ num_output: {WIDTH} }}"
    text = inputs(x=(1, 1), y=(1, WIDTH)) + layer("InnerProduct", "x", "fit", block)
    solver = make_solver(text + layer("EuclideanLoss", "fit y", "loss"), SOLVER + settings)
    solver.net.blobs["x"].data[...] = 1
    weights, biases = solver.net.params["fit"]
    weights.data[...], biases.data[...] = 2, 10
    return solver


def test_the_passes_see_fair_and_fresh_noise_and_the_weights_keep_none(backend):
    solver, signs = linear_fit("base_lr: 0 weight_noise: 0.25"), []
    for _ in range(2):
        solver.step(1)
        signs.append((solver.net.blobs["fit"].data[0] - 12) / 0.5)
    np.testing.assert_equal(np.abs(signs), 1)
    assert np.abs([*np.mean(signs, axis=1), np.mean(signs[0] * signs[1])]).max() < 4 / WIDTH**0.5
    np.testing.assert_equal(solver.net.params["fit"][0].data, 2)


def test_the_noisy_gradient_moves_the_clean_weights(backend):
    (solver := linear_fit("base_lr: 0.125 weight_noise: 0.25")).step(1)
    assert set(solver.net.params["fit"][0].data.flat) == {2 - 11.5 / 8, 2 - 12.5 / 8}


def test_a_frozen_blob_takes_none():
    (solver := linear_fit("base_lr: 0 weight_noise: 0.25", "param { lr_mult: 0 }")).step(1)
    np.testing.assert_equal(solver.net.blobs["fit"].data, 12)


def test_a_failed_pass_leaves_the_weights_clean():
    solver = linear_fit("base_lr: 0 weight_noise: 0.25")
    solver.net.blobs["x"].data[...] = np.nan
    with pytest.raises(caffe.CaffeError, match="the loss is nan"):
        solver.step(1)
    np.testing.assert_equal(solver.net.params["fit"][0].data, 2)


@pytest.mark.parametrize("more", ["", "target_sparsity: 0.9 iter_size: 2"])
def test_it_resumes_exactly(more, backend):
    write_digits()
    text = data() + conv("data", "a", 5) + dense("a", "b", 3)
    text += layer("SoftmaxWithLoss", "b label", "loss")
    settings = f"{SOLVER} base_lr: 0.01 max_iter: 40 snapshot: 35 weight_noise: 0.2 {more}"
    (whole := make_solver(text, settings)).solve()
    (resumed := make_solver(text, settings)).solve("s_iter_35.solverstate")
    np.testing.assert_equal(weights_of(resumed.net), weights_of(whole.net))


@pytest.mark.parametrize("size", ["-0.1", "1", "nan"])
def test_a_bad_size_is_refused(size):
    with pytest.raises(caffe.CaffeError, match="weight_noise is a share, at least 0 and below 1"):
        linear_fit(f"weight_noise: {size}")
