"""The forks' layers for faces: unit features, mirrored images, margins and centres."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.checking import check
from pycaffe_lite.export import export_onnx
from tests.forks import test_exports, test_layers
from tests.forks.cases import Case, X
from tests.forks.recorded import assert_as_recorded
from tests.forks.runtimes import results_of
from tests.safety.runs import FORMATS
from tests.support import (
    assert_close,
    data,
    dense,
    inputs,
    layer,
    make_net,
    make_solver,
    randomize,
    weights_of,
    write_digits,
)

LABELS = np.arange(40) % 3
LABELLED = {"x": (40, 2), "label": LABELS}  # Two features reach every range of angles.
XAVIER = 'weight_filler { type: "xavier" }'
UNIT_ROWS = f"inner_product_param {{ num_output: 3 normalize: true bias_term: false {XAVIER} }}"


def unit(x, axes=1):
    return x / np.sqrt((x**2).sum(axes, keepdims=True))


def large_margin(m, name):
    def formula(x, labels, w):
        y, own = x @ w.T, (range(len(x)), LABELS)
        angles = np.arccos((unit(x) @ unit(w).T)[own])
        k = np.floor(m * angles / np.pi)
        psi = (-1) ** k * np.cos(m * angles) - 2 * k
        y[own] = (0.5 * y[own] + y[own] / np.cos(angles) * psi) / 1.5
        return y

    settings = f"largemargin_inner_product_param {{ num_output: 3 type: {name} base: 0.5 }}"
    return Case("LargeMarginInnerProduct", settings, formula, LABELLED, caffe.TRAIN)


def added(x, labels):
    return x - 0.35 * np.eye(3)[LABELS] * (x > 0.35)


def add_margin(settings, formula, phase):
    settings = f"label_specific_add_param {{ bias: -0.35 {settings} }}"
    return Case("LabelSpecificAdd", settings, formula, {"x": (40, 3), "label": LABELS}, phase)


DEPLOYED = [
    Case("Normalize", "", unit),
    Case("Normalize", "", lambda x: unit(x)[..., None, None], {"x": (3, 4)}),
    Case("Normalize", 'fork: "tsn"', lambda x: unit(x, (1, 2, 3))),
    Case(
        "Normalize",
        'normalize_param { normalize_type: "L1" }',
        lambda x: x / abs(x).sum(1, keepdims=True),
    ),
    Case("Flip", "", lambda x: x[..., ::-1]),
    Case("Flip", "flip_param { flip_height: true }", lambda x: x[..., ::-1, ::-1]),
    Case("Flip", "flip_param { flip_width: false }", lambda x: x),
]
CASES = [
    *DEPLOYED,
    *(large_margin(*pair) for pair in enumerate(["SINGLE", "DOUBLE", "TRIPLE", "QUADRUPLE"], 1)),
    add_margin("", added, caffe.TRAIN),
    add_margin("", lambda x, labels: x, caffe.TEST),
    add_margin("transform_test: true", added, caffe.TEST),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_values_and_gradients(case, backend):
    test_layers.test_formula(case, backend)
    test_layers.test_gradients_are_finite_differences_in_float64(case, backend)


@pytest.mark.parametrize("case", DEPLOYED, ids=str)
def test_check_and_export(case):
    test_layers.test_check_takes_them_with_and_without_shapes(case)
    test_exports.test_formula(case, dynamic=None)


@pytest.mark.parametrize(
    "name", ["flip_1", "center_loss_1", *(f"margin_inner_product_{n}" for n in (1, 4, 5, 7))]
)
def test_as_the_fork_recorded(name, fork_cases, backend):
    assert_as_recorded(fork_cases / name)


@pytest.mark.parametrize("setting", ["", "bp_norm: true", "fix_gradient: true"])
def test_the_norms_as_a_second_top(setting, backend):
    settings = f"normalize_param {{ {setting} }}"
    net = make_net(
        "force_backward: true " + inputs(x=(1, 2)) + layer("Normalize", "x", "y n", settings)
    )
    assert_close(net.forward(x=[[3, 4]])["n"], [[[[5]]]], 1e-6)
    dx = net.backward(y=np.reshape([4, -3], (1, 2, 1, 1)), n=np.ones((1, 1, 1, 1)))["x"]
    expected = {"": [0.8, -0.6], "bp_norm: true": [1.4, 0.2], "fix_gradient: true": [4, -3]}
    assert_close(dx, [expected[setting]], 1e-5)
    assert sorted(export_onnx(net, "net.onnx").outputs) == ["n", "y"]


@pytest.mark.parametrize(
    ("settings", "others", "options", "fork"),
    [
        ("", "", {}, "happynear"),
        ("", layer("Flip", "x", "z"), {}, "happynear"),
        ('softmax_param { normalize_type: "L2" }', layer("Permute", "x", "z"), {}, "happynear"),
        ("", "mem_param { }", {}, "tsn"),
        ("param { lr_mult: 0 }", "", {}, "ssd"),
        ("norm_param { }", "mem_param { }", {}, "ssd"),
        ("", layer("Permute", "x", "z"), {}, "ssd"),
        ("", "", {"fork": "ssd"}, "ssd"),
        ("", layer("Flip", "x", "z"), {"weights": "scaled.caffemodel"}, "ssd"),
    ],
)
def test_which_normalize_is_meant(settings, others, options, fork):
    make_net(inputs(x=X) + layer("Normalize", "x", "y"), fork="ssd").save("scaled.caffemodel")
    net = make_net(inputs(x=X) + layer("Normalize", "x", "y", settings) + others, **options)
    randomize([net.blobs["x"]])
    expected = unit(net.blobs["x"].data, 1 if fork == "happynear" else (1, 2, 3))
    assert_close(net.forward()["y"], expected, 1e-5)
    assert ("y" in net.params) == (fork == "ssd")


def test_a_scale_that_is_loaded_later_is_not_dropped():
    text = inputs(x=X) + dense("x", "a", 2) + layer("Normalize", "a", "y")
    make_net(text, fork="ssd").save("scaled.caffemodel")
    with pytest.raises(caffe.CaffeError, match="give --fork ssd"):
        make_net(text).copy_from("scaled.caffemodel")


def test_normalize_in_place_keeps_its_shape():
    net = make_net(inputs(x=(1, 2)) + layer("Power", "x", "y") + layer("Normalize", "y", "y"))
    export_onnx(net, "net.onnx")
    for found in (net.forward(x=[[3, 4]]), *results_of(net, {"x": [[3, 4]]}).values()):
        assert_close(found["y"], [[0.6, 0.8]], 1e-6)


@pytest.mark.parametrize("phase", [caffe.TRAIN, caffe.TEST])
def test_only_training_changes_normalized_weights(phase, backend):
    net = Case("InnerProduct", UNIT_ROWS, None, {"x": (3, 4)}, phase).net()
    x, w = net.blobs["x"].data, net.params["it"][0].data.copy()
    assert_close(net.forward()["y"], x @ unit(w).T, 1e-5)
    assert_close(net.backward(y=np.eye(3))["x"], unit(w), 1e-5)
    assert_close(net.params["it"][0].diff, x, 1e-6)
    assert_close(net.params["it"][0].data, unit(w) if phase == caffe.TRAIN else w, 1e-6)


def test_the_lowest_distance_wins(backend):
    settings = "accuracy_param { min_is_better: true }"
    net = make_net(inputs(x=(3, 2), label=(3,)) + layer("Accuracy", "x label", "y", settings))
    assert_close(net.forward(x=[[1, 2], [4, 3], [5, 6]], label=[0, 1, 1])["y"], 2 / 3, 1e-6)


def test_centres_ignore_the_loss_weight_and_features_do_not(backend):
    settings = "loss_weight: 0.5 center_loss_param { num_output: 3 center_filler { value: 1 } }"
    text = inputs(x=(3, 1), label=(3,)) + layer("CenterLoss", "x label", "y", settings)
    net = make_net("force_backward: true " + text)
    assert_close(net.forward(x=[[2], [3], [7]], label=[0, 0, 2])["y"], (1 + 4 + 36) / 6, 1e-6)
    assert_close(net.backward()["x"], np.array([[1], [2], [6]]) * 0.5 / 3, 1e-6)
    assert_close(net.params["y"][0].diff, [[-3 / 3], [0], [-6 / 2]], 1e-6)


SCHEDULE = f"num_output: 3 type: QUADRUPLE {XAVIER} base: 12 gamma: 1 lambda_min: 1.5 iteration: 1"
GROWTH = "bias_base: -0.1 bias_gamma: -0.1 bias_min: -0.55 iteration: 1"
HEADS = {
    "MarginInnerProduct": ("x", f"margin_inner_product_param {{ {SCHEDULE} }}"),
    "LargeMarginInnerProduct": ("x", f"largemargin_inner_product_param {{ {SCHEDULE} }}"),
    "LabelSpecificAdd": ("cosines", f"label_specific_add_param {{ {GROWTH} }}"),
}


def solver_with(kind, settings="", extra=""):
    bottom, head = HEADS[kind]
    text = data() + dense("data", "x", 4)
    if bottom == "cosines":
        text += layer("Normalize", "x", "unit") + layer("InnerProduct", "unit", bottom, UNIT_ROWS)
    text += layer(kind, f"{bottom} label", "y amount", head)
    text += layer("SoftmaxWithLoss", "y label", "loss") + extra
    settings += ' base_lr: 0.1 momentum: 0.9 lr_policy: "fixed" snapshot_prefix: "run"'
    return make_solver(text, settings + " random_seed: 1 test_iter: 1 test_interval: 2")


@pytest.mark.parametrize("kind", HEADS)
def test_the_margin_follows_its_schedule(kind, backend):
    write_digits()
    solver, amounts = solver_with(kind), []
    for _ in range(7):
        solver.step(1)
        amounts.append(solver.net.blobs["amount"].data[0])
    lambdas, biases = [4, 3, 2.4, 2, 12 / 7, 1.5, 1.5], [-0.2, -0.3, -0.4, -0.5, *[-0.55] * 3]
    assert_close(amounts, biases if kind == "LabelSpecificAdd" else lambdas, 1e-6)


def assert_resumes_exactly(kind, state):
    results = []
    for start in (None, state):
        solver = solver_with(kind, "snapshot_after_train: false")
        if start:
            solver.restore(start)
        solver.step(4 - solver.iter)
        results.append([solver.net.blobs["amount"].data, *weights_of(solver.net)])
    for unbroken, resumed in zip(*results, strict=True):
        assert_close(resumed, unbroken, 0)


@pytest.mark.parametrize("kind", HEADS)
@pytest.mark.parametrize("form", FORMATS)
def test_a_resumed_run_is_exact(kind, form):
    write_digits()
    solver_with(kind, f"snapshot: 2 snapshot_format: {form}").step(2)
    assert_resumes_exactly(kind, f"run_iter_2.solverstate{FORMATS[form]}")


@pytest.mark.parametrize("kind", HEADS)
def test_a_failed_iteration_is_not_counted(kind):
    def fail_third():
        if solver.iter == 2:
            raise RuntimeError("no more")

    write_digits()
    solver = solver_with(kind)
    solver.add_callback(lambda: None, fail_third)
    with pytest.raises(RuntimeError, match="no more"):
        solver.step(4)
    assert_resumes_exactly(kind, "run_iter_2.solverstate")


@pytest.mark.parametrize("kind", HEADS)
def test_a_training_net_exports_without_labels_or_margin(kind):
    images, _ = write_digits()
    centres = layer("CenterLoss", "x label", "spread", "center_loss_param { num_output: 3 }")
    solver = solver_with(kind, extra=centres)
    solver.step(2)
    assert not check("solver.prototxt").problems
    before = weights_of(solver.net)
    assert list(export_onnx(solver.net, "net.onnx", outputs=["x", "y"]).inputs) == ["data"]
    assert all(map(np.array_equal, before, weights_of(solver.net)))
    for runtime, found in results_of(solver.net, {"data": images}).items():
        x = unit(found["x"]) if kind == "LabelSpecificAdd" else found["x"]
        w = before[2] if kind == "LargeMarginInnerProduct" else unit(before[2])
        assert_close(found["y"], x @ w.T, 1e-5, runtime)


@pytest.mark.parametrize(
    ("kind", "bottoms", "settings", "message"),
    [
        ("Normalize", "x", 'normalize_param { normalize_type: "L3" }', "L1"),
        ("Normalize", "x", 'softmax_param { normalize_type: "L1" }', "belongs in normalize_param"),
        ("Normalize", "x", "normalize_param { } norm_param { }", "cannot be both"),
        ("SoftmaxWithLoss", "x label", 'softmax_param { normalize_type: "L2" }', "must be"),
        ("InnerProduct", "x", "inner_product_param { normalize: true transpose: true }", "cannot"),
        ("MarginInnerProduct", "x label", "", "margin_inner_product_param needs a num_output"),
        ("MarginInnerProduct", "x label", HEADS["MarginInnerProduct"][1], "label 7 is out of"),
        ("MarginInnerProduct", "x", HEADS["MarginInnerProduct"][1], "needs the labels"),
        ("MarginInnerProduct", "x label", "margin_inner_product_param { gamma: -1 }", "at least 0"),
        ("LabelSpecificAdd", "x label", "", "label 7 is out of range"),
        ("LabelSpecificAdd", "x x", "", "need 2 labels"),
        ("CenterLoss", "x label", "center_loss_param { num_output: 3 }", "label 7 is out of range"),
        ("CenterLoss", "x x", "center_loss_param { num_output: 3 }", "one label"),
    ],
)
def test_refusals(kind, bottoms, settings, message):
    with pytest.raises(caffe.CaffeError, match=message):
        net = make_net(inputs(x=(2, 5), label=(2,)) + layer(kind, bottoms, "y", settings))
        net.forward(x=np.ones((2, 5)), label=[0, 7])
