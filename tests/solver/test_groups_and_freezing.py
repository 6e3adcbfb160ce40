from pathlib import Path

import numpy as np
import pytest

from pycaffe_lite.solver.penalties import GroupPenalty
from tests.parity.cases.solvers import NET, RULES, settings
from tests.support import assert_close, dense, inputs, layer, make_solver, weights_of, write_digits


def test_the_group_step_meets_its_optimality_conditions():
    random = np.random.RandomState(0)
    u, d = random.standard_normal((1, 1, 200, 6)), 10 ** random.uniform(-3, 2, (1, 1, 200, 6))
    w, decay = u.copy(), 100.0
    with np.errstate(all="ignore"):
        GroupPenalty().shrink(np, w, d, decay)
    dead = ~w.any(axis=3)
    assert 20 < dead.sum() < 180
    np.testing.assert_array_equal(dead, np.linalg.norm(u / d, axis=3) <= decay)
    direction = w[~dead] / np.linalg.norm(w[~dead], axis=1, keepdims=True)
    assert_close(((u - w) / d)[~dead], decay * direction, 1e-9)


@pytest.mark.parametrize(
    ("text", "unit_axes"),
    [
        (dense("x", "y", 4), (1,)),
        (dense("x", "y", 4).replace("num_output", "transpose: true num_output"), (0,)),
        (
            dense("x", "y", 4)
            .replace("InnerProduct", "Convolution")
            .replace("inner_product_param {", "convolution_param { kernel_size: 2"),
            (1, 2, 3),
        ),
        (
            dense("x", "y", 4)
            .replace("InnerProduct", "Deconvolution")
            .replace("inner_product_param {", "convolution_param { kernel_size: 2"),
            (0, 2, 3),
        ),
    ],
)
@pytest.mark.parametrize("mode", ["PROXIMAL", "SUBGRADIENT"])
def test_a_group_is_what_one_output_reads(text, unit_axes, mode, backend):
    text = text.replace('top: "y"', 'top: "y" param { group_decay_mult: 2 }')
    solver = make_solver(
        inputs(x=(1, 3, 2, 2)) + text + layer("Silence", "y", ""),
        f'base_lr: 0.1 lr_policy: "fixed" group_decay: 0.5 regularization_mode: {mode}',
    )
    weight, bias = solver.net.params["y"]
    bias.data[...], w = [-0.3, 0.05, 0, 1], weight.data.copy()
    solver.step(1)
    assert_close(weight.data, w * (1 - 0.1 / np.sqrt((w * w).sum(unit_axes, keepdims=True))), 1e-5)
    assert_close(bias.data, [-0.25, 0, 0, 0.95], 1e-6)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("mode", ["PROXIMAL", "SUBGRADIENT"])
def test_frozen_zeros_stay_and_biases_are_free(rule, mode, backend):
    write_digits()
    solver = make_solver(NET, settings(rule, "L2", "fixed") + f"regularization_mode: {mode}")
    solver.step(2)  # The history is not zero when the masks are fixed.
    weight, bias = solver.net.params["a"]
    weight.data[:, 0], bias.data[...], solver.param.freeze_zeros = 0, 0, True
    start = weight.data.copy()
    solver.step(3)
    np.testing.assert_array_equal(weight.data == start, start == 0)
    assert bias.data.all()


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("snapshot_format", ["BINARYPROTO", "HDF5"])
def test_resuming_keeps_the_masks_though_more_weights_are_zero_by_then(rule, snapshot_format):
    write_digits()
    text = settings(rule, "L1", "inv").replace("weight_decay: 0.01", "weight_decay: 0.001")
    text += "regularization_mode: PROXIMAL group_decay: 0.001 freeze_zeros: true "
    solver = make_solver(NET, f"{text} snapshot_format: {snapshot_format}")
    weight = solver.net.params["a"][0]
    weight.data[0, 0] = 0
    weight.data[1] *= 1e-3
    solver.param.weight_decay = 0.1  # It takes those to zero, for a while.
    solver.step(1)
    solver.param.weight_decay = 0.001
    was_zero = weight.data == 0
    _, state = solver.snapshot()
    solver.step(10)
    solver.net.save("unbroken")
    assert weight.data[was_zero].any() and not weight.data[0, 0].any()
    (resumed := make_solver(NET, text)).restore(state)
    resumed.step(10)
    resumed.net.save("resumed")
    assert Path("resumed").read_bytes() == Path("unbroken").read_bytes()


def test_a_forks_batch_norm_has_a_free_shift_and_a_unit_for_each_channel():
    net = (
        inputs(x=(4, 2, 1, 1), target=(4, 2, 1, 1))
        + layer("BN", "x", "y", "bn_param { frozen: false slope_filler { value: 1 } }")
        + layer("EuclideanLoss", "y target", "loss")
    )
    rules = "freeze_zeros: true regularization_mode: PROXIMAL group_decay: 1"
    solver = make_solver(net, f'base_lr: 0.1 lr_policy: "fixed" {rules}')
    solver.net.blobs["target"].data[:, :, 0, 0] = 5, 0.5
    solver.step(1)
    # The step is a tenth of the target, and each element then shrinks by 0.1 on its own.
    assert solver.net.params["y"][1].data.ravel().tolist() == [pytest.approx(0.4), 0]


FREEZING = settings("SGD", "L2", "fixed") + "freeze_zeros: true "


def test_a_layer_that_starts_as_all_zeros_learns_as_it_would_without_freezing(backend):
    write_digits()
    found = []
    for text in (FREEZING, FREEZING.replace("true", "false")):
        (solver := make_solver(NET, text)).net.params["c"][0].data[...] = 0
        solver.step(3)
        found.append(weights_of(solver.net))
    np.testing.assert_equal(*found)
    assert found[0][2].all()


def prune(solver):
    solver.net.params["a"][0].data[0] = 0


def prune_a_copy(solver):
    (copy := make_solver(NET, FREEZING)).net.params["a"][0].data[0] = 0
    return copy.net


def load_pruned(solver):
    prune_a_copy(solver).save("pruned")
    solver.net.copy_from("pruned")


PRUNERS = {
    "writing": prune,
    "loading": load_pruned,
    "sharing": lambda solver: solver.net.share_with(prune_a_copy(solver)),
    "on start": lambda solver: solver.add_callback(lambda: solver.iter == 2 and prune(solver), int),
    "late": lambda solver: solver.add_callback(int, lambda: solver.iter == 2 and prune(solver)),
}


@pytest.mark.parametrize("way", PRUNERS)
def test_zeros_that_python_writes_later_stay(way, backend):
    write_digits()
    (solver := make_solver(NET, FREEZING)).step(2)
    PRUNERS[way](solver)
    solver.step(3)
    weights = solver.net.params["a"][0].data
    assert not weights[0].any() and weights[1].all()


def test_also_through_an_array_that_it_took_before_and_across_a_snapshot():
    write_digits()
    weights = (solver := make_solver(NET, FREEZING)).net.params["a"][0].data
    solver.step(2)
    weights[0] = 0
    (resumed := make_solver(NET, FREEZING)).restore(solver.snapshot()[1])
    for each in (solver, resumed):
        each.step(3)
        assert not each.net.params["a"][0].data[0].any()


def test_a_frozen_weight_that_python_sets_trains_again():
    write_digits()
    prune(solver := make_solver(NET, FREEZING.replace("weight_decay: 0.01", "")))
    solver.step(2)
    (weights := solver.net.params["a"][0].data)[0, 0] = 0.5
    solver.step(2)
    assert (weights[0, 0] != 0.5).all() and not weights[0, 1].any()


def test_looking_at_the_weights_freezes_none_of_the_penaltys_zeros(backend):
    write_digits()
    text = settings("SGD", "L1", "fixed") + "regularization_mode: PROXIMAL freeze_zeros: true"
    unwatched, watched, seen = make_solver(NET, text), make_solver(NET, text), []
    for solver in (unwatched, watched):
        solver.net.params["a"][0].values.update()[...] *= 1e-3
    unwatched.step(8)
    for _ in range(8):
        watched.step(1)
        seen.append(weights_of(watched.net)[0])
    assert any(seen[-1][earlier == 0].any() for earlier in seen)
    np.testing.assert_equal(weights_of(watched.net), weights_of(unwatched.net))
