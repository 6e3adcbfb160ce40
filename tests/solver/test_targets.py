"""Training towards a share of zeros, or of multiply-adds."""

from itertools import product

import numpy as np
import pytest

import pycaffe_lite as caffe
from tests.support import conv, data, dense, inputs, layer, make_solver, weights_of, write_digits

LOSS = layer("SoftmaxWithLoss", "scores label", "loss")
NET = data() + conv("data", "a", 5) + layer("ReLU", "a", "a") + dense("a", "b", 20)
NET += dense("b", "scores", 3) + LOSS
WEIGHTS = 90 + 2000 + 60
RULES = {
    "SGD": "base_lr: 0.05 momentum: 0.9",
    "Nesterov": "base_lr: 0.05 momentum: 0.9 iter_size: 2",
    "AdaGrad": "base_lr: 0.02",
    "RMSProp": "base_lr: 0.002",
    "AdaDelta": "base_lr: 1 momentum: 0.9",
    "Adam": "base_lr: 0.005 momentum: 0.9",
}
COMMON = 'lr_policy: "fixed" weight_decay: 0.001 random_seed: 1 snapshot_prefix: "s"'


def nonzeros(net):
    return {name: c.weights - c.zeros for name, c in caffe.measure_sparsity(net).layers.items()}


@pytest.fixture(autouse=True)
def digits(in_scratch_folder):
    write_digits()


# The stand-in for a GPU is slow, and the rules have their own tests on it.
@pytest.mark.parametrize(
    ("rule", "backend"),
    [*product(RULES, ["cpu", "numpy"]), ("Adam", "device")],
    indirect=["backend"],
)
def test_it_ends_on_the_exact_share_and_resumes_exactly(rule, backend):
    settings = f'{COMMON} type: "{rule}" {RULES[rule]} max_iter: 80 snapshot: 37'
    (solver := make_solver(NET, f"{settings} target_sparsity: 0.9")).solve()
    assert (
        sum(nonzeros(caffe.Net("net.prototxt", "s_iter_80.caffemodel", caffe.TEST)).values()) == 215
    )
    for stop in (37, 74):  # Before and after the choice is final.
        resumed = make_solver(NET, f"{settings} target_sparsity: 0.9 snapshot_after_train: false")
        resumed.restore(f"s_iter_{stop}.solverstate")
        resumed.step(80 - stop)
        np.testing.assert_equal(weights_of(resumed.net), weights_of(solver.net))


@pytest.mark.parametrize("iterations", [1, 5, 70])
def test_ties_and_short_runs(iterations):
    solver = make_solver(NET, f"{COMMON} base_lr: 0 max_iter: {iterations} target_sparsity: 0.99")
    for blobs, value in zip(solver.net.params.values(), (1e-6, 0.1, 1e-3), strict=True):
        blobs[0].data[...] = value
    solver.solve()
    assert nonzeros(solver.net) == {"a": 1, "b": WEIGHTS - round(0.99 * WEIGHTS) - 2, "scores": 1}


@pytest.mark.parametrize("exemption", ["prune: false", "lr_mult: 0"])
def test_an_exempt_blob_stays_dense(exemption):
    text = NET.replace('top: "scores"', f'top: "scores" param {{ {exemption} }}')
    (
        solver := make_solver(text, f"{COMMON} base_lr: 0.01 max_iter: 40 target_sparsity: 0.9")
    ).solve()
    found = nonzeros(solver.net)
    assert (found["scores"], sum(found.values())) == (60, 215)
    with pytest.raises(caffe.CaffeError, match="2,150 weights, at most 2,088 can be zero"):
        make_solver(text, f"{COMMON} max_iter: 40 target_sparsity: 0.99")


def test_a_scripts_edit_reaches_the_latent_weights():
    solver = make_solver(NET, f"{COMMON} base_lr: 0 max_iter: 100 target_sparsity: 0.9")
    solver.step(70)
    w = solver.net.params["b"][0].data
    place = tuple(np.argwhere(w == 0)[0])
    w[place] = 50
    solver.step(30)
    assert solver.net.params["b"][0].data[place] == pytest.approx(50)


def test_an_edit_is_not_thresholded_a_second_time():
    solver = make_solver(NET, f"{COMMON} base_lr: 0 max_iter: 100 target_sparsity: 0.9")
    solver.step(70)
    solver.net.params["b"][0].data[...] *= 1.01
    edited = weights_of(solver.net)
    solver.step(3)
    for found, expected in zip(weights_of(solver.net), edited, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-7)


def test_dense_weights_that_are_loaded_late_are_pruned_again():
    solver = make_solver(NET, f"{COMMON} base_lr: 0.01 max_iter: 40 target_sparsity: 0.9")
    solver.net.save("dense.caffemodel")
    solver.step(38)
    solver.net.copy_from("dense.caffemodel")
    solver.solve()
    assert sum(nonzeros(solver.net).values()) == 215


@pytest.mark.parametrize(("target", "kept"), [(0.98, 43), (0.8, 430)])
def test_a_finished_run_resumes_towards_another_target(target, kept):
    make_solver(NET, f"{COMMON} base_lr: 0.01 max_iter: 40 target_sparsity: 0.9").solve()
    solver = make_solver(NET, f"{COMMON} base_lr: 0.01 max_iter: 80 target_sparsity: {target}")
    solver.solve("s_iter_40.solverstate")
    assert sum(nonzeros(solver.net).values()) == kept


@pytest.mark.parametrize(
    "penalty",
    [
        "regularization_mode: PROXIMAL l1_decay: 0.3",
        "regularization_mode: PROXIMAL group_decay: 1",
        "breadth_decay: 0.1 l1_decay: 0.1",
    ],
)
def test_penalties_add_no_zeros(penalty):
    settings = f"{COMMON} base_lr: 0.05 max_iter: 60 target_sparsity: 0.9 {penalty}"
    (solver := make_solver(NET, settings)).solve()
    assert sum((found := nonzeros(solver.net)).values()) == 215
    assert all(found.values())


def test_any_user_of_a_shared_blob_can_exempt_it():
    text = data() + dense("data", "a", 20)
    for bottom, top, more in ("a", "b", ""), ("b", "c", "prune: false"):
        block = f'top: "{top}" param {{ name: "w" {more} }}'
        text += dense(bottom, top, 20).replace(f'top: "{top}"', block)
    text += dense("c", "scores", 3) + LOSS
    (
        solver := make_solver(text, f"{COMMON} base_lr: 0.01 max_iter: 9 target_sparsity: 0.5")
    ).solve()
    assert solver.net.params["b"][0].data.all()


def regression(seed, features=50, true=20):
    random = np.random.RandomState(seed)
    a, truth = random.standard_normal((100, features)), np.zeros(features)
    sizes = np.maximum(1, abs(random.normal(0, 10, true))) * random.choice([-1, 1], true)
    truth[random.permutation(features)[:true]] = sizes
    return a, a @ truth + random.standard_normal(100), truth


def fit(a, b, settings, param=""):
    block = "inner_product_param { num_output: 1 bias_term: false }"
    text = inputs(a=a.shape, b=(100, 1)) + layer("InnerProduct", "a", "fit", f"{param} {block}")
    solver = make_solver(
        text + layer("EuclideanLoss", "fit b", "loss"), f'lr_policy: "fixed" {settings}'
    )
    solver.net.blobs["a"].data[...], solver.net.blobs["b"].data[:, 0] = a, b
    solver.solve()
    return solver.net.params["fit"][0].data[0]


@pytest.mark.parametrize("seed", range(5))
def test_the_true_support_is_found(seed):
    a, b, truth = regression(seed)
    w = fit(a, b, "base_lr: 0.01 momentum: 0.9 max_iter: 600 target_sparsity: 0.6")
    np.testing.assert_equal(w != 0, truth != 0)


def elastic_net(a, b, l1, l2):
    """By coordinate descent."""
    w = np.zeros(a.shape[1])
    for _ in range(200):
        for j, column in enumerate(a.T):
            pull = column @ (b - a @ w + column * w[j]) / len(a)
            w[j] = np.sign(pull) * max(0, abs(pull) - l1) / (column @ column / len(a) + l2)
    return w


@pytest.mark.parametrize("rule", ["SGD", "AdaGrad"])
def test_the_elastic_net_reaches_its_optimum(rule):
    a, b, _ = regression(0)
    best = elastic_net(a, b, 0.3, 0.1)
    rate = {"SGD": "base_lr: 0.01 momentum: 0.9", "AdaGrad": "base_lr: 2"}[rule]
    settings = f'type: "{rule}" {rate} max_iter: 1500 l1_decay: 0.3 weight_decay: 0.1'
    w = fit(a, b, f"{settings} regularization_mode: PROXIMAL")
    np.testing.assert_allclose(w, best, atol=1e-4)
    np.testing.assert_equal(w == 0, best == 0)


def test_both_slopes_join_the_gradient():
    a, b, _ = regression(0)
    first = 0.01 * a.T @ b / 100
    slope = a.T @ (a @ first - b) / 100 + 0.3 * np.sign(first) + 0.1 * first
    found = fit(a, b, "base_lr: 0.01 max_iter: 2 l1_decay: 0.3 weight_decay: 0.1")
    np.testing.assert_allclose(found, first - 0.01 * slope, atol=1e-6)


def test_a_blobs_own_penalty():
    a, b, _ = regression(0)
    settings = (
        "base_lr: 0.01 momentum: 0.9 max_iter: 800 weight_decay: 0.3 regularization_mode: PROXIMAL"
    )
    w = fit(a, b, settings, 'param { regularization_type: "L1" }')
    np.testing.assert_allclose(w, elastic_net(a, b, 0.3, 0), atol=1e-4)
    with pytest.raises(caffe.CaffeError, match=r"layer 'fit'.*regularization_type is 'l1'"):
        fit(a, b, settings, 'param { regularization_type: "l1" }')


def normalized(bottom, top, width, geometry="kernel_size: 3 pad: 1"):
    scale = layer("Scale", top, top, "scale_param { bias_term: true }", f"{top}_scale")
    return (
        conv(bottom, top, width, geometry) + layer("BatchNorm", top, top, name=f"{top}_bn") + scale
    )


BODIES = {
    "plain": conv("data", "a", 20) + conv("a", "b", 50) + dense("b", "c", 100),
    "residual": normalized("data", "a", 32)
    + normalized("a", "b", 24)
    + normalized("b", "d", 32)
    + layer("Eltwise", "a d", "c"),
    "depthwise": normalized("data", "a", 32)
    + normalized("a", "b", 32, "kernel_size: 3 pad: 1 group: 32")
    + normalized("b", "c", 64, "kernel_size: 1"),
    "grouped": conv("data", "a", 32)
    + conv("a", "b", 48, "kernel_size: 3 group: 2")
    + conv("b", "c", 32, "kernel_size: 1"),
    "grouped after a Concat": conv("data", "a", 16)
    + conv("data", "b", 16)
    + layer("Concat", "a b", "ab")
    + conv("ab", "d", 64, "kernel_size: 1 group: 2")
    + conv("d", "c", 64),
    "a Concat in a sum": conv("data", "a", 64)
    + conv("a", "b", 32, "kernel_size: 1")
    + conv("a", "d", 32, "kernel_size: 3 pad: 1")
    + layer("Concat", "b d", "bd")
    + layer("Eltwise", "a bd", "c"),
    "a layer only in TEST": conv("data", "a", 32)
    + layer("Reduction", "a", "total", "include { phase: TEST }")
    + conv("a", "b", 64, "kernel_size: 1")
    + conv("b", "c", 64),
}


@pytest.mark.parametrize(
    ("body", "backend"), [*product(BODIES, ["cpu"]), ("depthwise", "device")], indirect=["backend"]
)
def test_a_budget_of_multiply_adds(body, backend):
    text = data() + BODIES[body] + layer("ReLU", "c", "c") + dense("c", "scores", 3) + LOSS
    settings = f"{COMMON} base_lr: 0.01 momentum: 0.9 max_iter: 50 snapshot: 17"
    solver = make_solver(text, f"{settings} target_multiply_adds: 0.2")
    dense_cost = caffe.measure_sparsity(solver.net).total.multiply_adds
    solver.solve()
    report = caffe.shrink(solver.net, "small")
    small = caffe.Net(report.model, caffe.TEST, weights=report.weights)
    assert 0.12 < caffe.measure_sparsity(small).total.multiply_adds / dense_cost <= 0.2
    assert all(after % 8 == 0 for before, after in report.widths.values() if before > 3)

    resumed = make_solver(text, f"{settings} target_multiply_adds: 0.2")
    resumed.solve("s_iter_17.solverstate")
    np.testing.assert_equal(weights_of(resumed.net), weights_of(solver.net))


def test_a_branch_that_only_training_has_saves_nothing():
    branch = conv("data", "x", 64) + conv("x", "y", 64) + dense("y", "z", 3)
    branch += layer("SoftmaxWithLoss", "z label", "other_loss")
    text = data() + BODIES["plain"] + dense("c", "scores", 3) + LOSS
    text += branch.replace("layer {", "layer { include { phase: TRAIN }")
    solver = make_solver(text, f"{COMMON} base_lr: 0.01 max_iter: 20 target_multiply_adds: 0.2")
    solver.solve()
    nets = [
        caffe.Net(x, caffe.TEST) for x in (caffe.shrink(solver.net, "small").model, "net.prototxt")
    ]
    small, whole = (caffe.measure_sparsity(net).total.multiply_adds for net in nets)
    assert small <= 0.2 * whole


@pytest.mark.parametrize("lr_mult", [0, 1])
def test_the_units_that_matter_stay(lr_mult):
    reader = dense("a", "b", 1).replace('top: "b"', f'top: "b" param {{ lr_mult: {lr_mult} }}')
    text = inputs(x=(50, 6), y=(50, 1)) + dense("x", "a", 6) + reader
    settings = f"{COMMON} base_lr: 0 max_iter: 40 target_multiply_adds: 0.34"
    solver = make_solver(text + layer("EuclideanLoss", "b y", "loss"), settings)
    solver.net.blobs["x"].data[...] = np.random.RandomState(0).normal(
        0, [1, 90, 1, 1, 90, 1], (50, 6)
    )
    solver.net.params["a"][0].data[...], solver.net.params["b"][0].data[...] = np.eye(6), 1
    solver.solve()
    assert np.flatnonzero(solver.net.params["b"][0].data).tolist() == [1, 4]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("max_iter: 9 target_sparsity: 99", "a share, at least 0 and below 1, not 99"),
        ("max_iter: 9 target_multiply_adds: 0", "a share, above 0"),
        ("max_iter: 9 target_multiply_adds: 0.001", "at its narrowest"),
        ("target_sparsity: 0.5", "needs a max_iter"),
        ("max_iter: 9 target_sparsity: 0.5 freeze_zeros: true", "not both"),
    ],
)
def test_bad_targets(settings, message):
    with pytest.raises(caffe.CaffeError, match=message):
        make_solver(NET, f"{COMMON} {settings}")
