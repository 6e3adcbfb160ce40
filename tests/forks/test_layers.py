"""The forks' layers against their formulas and finite differences, and what they refuse."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite import backends
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.checking import check
from tests.forks import formulas
from tests.forks.cases import CASES, X
from tests.gradient_check import STEP
from tests.support import (
    assert_close,
    conv,
    data,
    dense,
    inputs,
    layer,
    make_net,
    make_solver,
    randomize,
    weights_of,
    write,
    write_digits,
)

DIFFERENTIABLE = [case for case in CASES if case.kind not in ("PriorBox", "DetectionOutput")]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_formula(case, backend):
    net = case.net(channels_last=True)
    expected = case.expected(net)
    assert_close(net.forward()["y"], expected, 1e-5)


def learned(case, net):
    """The blobs that have a gradient, and how many times two backward passes add it."""
    settings = net.layer_dict["it"].spec.param
    frozen = {i for i, param in enumerate(settings) if not param.lr_mult}
    params = [blob for i, blob in enumerate(net.params.get("it", ())) if i not in frozen]
    bottoms = [net.blobs[name] for name in case.bottoms if name not in case.given]
    return [(blob, 1) for blob in bottoms] + [(blob, 2) for blob in params]


@pytest.mark.parametrize("case", DIFFERENTIABLE, ids=str)
def test_gradients_are_finite_differences_in_float64(case, backend):
    random, net = np.random.RandomState(1), case.net(channels_last=True)
    # With the output's signs, the terms of a shared scale's gradient do not cancel into rounding.
    weights = np.copysign(random.standard_normal(net.blobs["y"].shape), net.forward()["y"])
    for _ in range(2):
        net.forward()
        net.backward(y=weights)
    gradients = [blob.diff / times for blob, times in learned(case, net)]

    with backends.using(Backend(np, np.float64)):
        exact = case.net()
        for (blob, _), gradient in zip(learned(case, exact), gradients, strict=True):
            direction, sides = random.standard_normal(blob.shape), []
            for step in (STEP, -2 * STEP):
                blob.data[...] += step * direction
                sides.append((exact.forward()["y"] * weights).sum())
            blob.data[...] += STEP * direction
            terms = gradient * direction
            assert abs((sides[0] - sides[1]) / (2 * STEP) - terms.sum()) <= 1e-5 * abs(terms).sum()


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("BN", "bn_param { momentum: 0.5 }"),
        ("BN", "bn_param { bn_mode: INFERENCE }"),
        ("Normalize", ""),
        ("Normalize", "norm_param { }"),
        ("ShuffleChannel", "shuffle_channel_param { group: 3 }"),
    ],
)
def test_in_place_changes_nothing(kind, settings, backend):
    def results(second, third):
        text = "force_backward: true " + inputs(x=X) + conv("x", "a", 6)
        text += layer(kind, "a", second, settings) + layer("TanH", second, third)
        net = make_net(text + dense(third, "y", 2))
        blobs = [net.blobs["x"], *(blob for blobs in net.params.values() for blob in blobs)]
        randomize(blobs)
        net.forward()
        net.backward(y=np.eye(2))
        return [net.blobs["y"].data, *(blob.diff for blob in blobs)]

    for found, expected in zip(results("a", "a"), results("b", "c"), strict=True):
        assert_close(found, expected, 1e-5)


@pytest.mark.parametrize(
    ("kind", "settings", "mean_at"),
    [
        ("BN", "bn_param { momentum: 0.75 }", 2),
        ("BatchNorm", "batch_norm_param { scale_bias: true moving_average_fraction: 0.75 }", 0),
    ],
)
def test_moving_averages(kind, settings, mean_at, backend):
    net = make_net(inputs(x=X) + layer(kind, "x", "y", settings))
    first, second = np.random.RandomState(0).normal(3, 2, (2, *X))
    net.forward(x=first)
    net.forward(x=second)
    mean, variance = (blob.data.ravel() for blob in net.params["y"][mean_at : mean_at + 2])
    axes = (0, 2, 3)
    assert_close(mean, 0.75 * first.mean(axes) + 0.25 * second.mean(axes), 1e-5)
    assert_close(variance, 0.75 * first.var(axes, ddof=1) + 0.25 * second.var(axes, ddof=1), 1e-5)


@pytest.mark.parametrize(
    ("kind", "settings", "changed"),
    [
        ("BN", "bn_param { momentum: 1 slope_filler { value: 1 } }", [1, 1, 0, 0]),
        ("BN", "bn_param { frozen: true slope_filler { value: 1 } }", [0, 0, 0, 0]),
        (
            "BatchNorm",
            "batch_norm_param { scale_bias: true use_global_stats: true }",
            [0, 0, 0, 1, 1],
        ),
    ],
)
def test_a_solver_leaves_statistics_and_frozen_layers_alone(kind, settings, changed):
    write_digits()
    text = data() + layer(kind, "data", "a", settings) + dense("a", "y", 3)
    solver = make_solver(
        text + layer("SoftmaxWithLoss", "y label", "loss"),
        'base_lr: 0.1 lr_policy: "fixed" weight_decay: 0.5',
    )
    for blob in solver.net.params["a"]:
        blob.data[...] = 2
    solver.step(1)
    assert [(w != 2).any() for w in weights_of(solver.net)[:-2]] == changed


def test_dropout_without_scale_train_keeps_the_survivors_as_they_are(backend):
    net = make_net(inputs(x=X) + layer("Dropout", "x", "y", "dropout_param { scale_train: false }"))
    assert set(net.forward(x=np.full(X, 3))["y"].ravel()) == {0, 3}


def test_a_trained_net_unpools_by_its_own_mask(backend):
    text = inputs(x=X) + conv("x", "a", 2, "kernel_size: 1")
    text += layer("Pooling", "a", "b mask", "pooling_param { kernel_size: 2 stride: 2 }")
    settings = "loss_weight: 1 upsample_param { pad_out_h: true pad_out_w: true }"
    net = make_net(text + layer("Upsample", "b mask", "y", settings))
    randomize([net.blobs["x"]])
    y = net.forward()["y"]
    net.backward()
    assert_close(y, formulas.unpool(net.blobs["b"].data, net.blobs["mask"].data, 5, 7), 0)
    assert_close(net.blobs["a"].diff, y == net.blobs["a"].data, 0)


def test_no_regions(backend):
    settings = "roi_pooling_param { pooled_h: 2 pooled_w: 3 }"
    text = inputs(x=X, regions=(0, 5)) + layer("ROIPooling", "x regions", "y", settings)
    net = make_net("force_backward: true " + text)
    assert net.forward()["y"].shape == (0, 6, 2, 3)
    assert not net.backward()["x"].any()


@pytest.mark.parametrize(
    ("kind", "bottoms", "settings", "message"),
    [
        ("BN", "x", "", "does not show which"),
        ("BN", "x", "param { } param { }", "does not show which"),
        ("BN", "x", "bn_param { scale_filler { } eps: 1 }", "cannot be both"),
        ("Upsample", "x", "", "forks differ"),
        ("Upsample", "x", "upsample_param { scale: 1.5 }", "whole number"),
        ("Upsample", "x", "upsample_param { pad_out_h: true }", "1 bottom, but takes 2"),
        ("Upsample", "x x", "upsample_param { upsample_h: 4 }", "or neither"),
        ("Upsample", "x rows", "", "mask .* must have the shape"),
        ("Upsample", "x x", "", "mask position -9 is out of range"),
        ("Interp", "x", "", "give either"),
        ("Interp", "x x", "interp_param { zoom_factor: 2 }", "give either"),
        ("Interp", "x", "interp_param { height: 3 }", "above 0"),
        ("Interp", "x", "interp_param { zoom_factor: 2 pad_beg: 1 }", "only crop"),
        ("Interp", "x", "interp_param { zoom_factor: 2 pad_end: -5 }", "leave nothing"),
        ("Interp", "rows", "interp_param { zoom_factor: 2 }", "four axes"),
        ("Permute", "x", "permute_param { order: [1, 1] }", "distinct axes"),
        ("Permute", "x", "permute_param { order: 4 }", "distinct axes"),
        ("ShuffleChannel", "x", "shuffle_channel_param { group: 4 }", "must divide"),
        ("CropCenter", "x", "crop_center_param { crop_size: 1 }", "each axis"),
        ("CropCenter", "x", "crop_center_param { crop_size: [1, 0, 0, 0] }", "leaves nothing"),
        ("Axpy", "x x x", "", r"must be \(N, C\)"),
        ("DepthwiseConvolution", "x", "convolution_param { group: 2 }", "must equal"),
        ("Pooling", "x", "pooling_param { ceil_mode: false round_mode: CEIL }", "not both"),
        ("SmoothL1Loss", "x x rows", "", "do not fit"),
        ("ROIPooling", "x rows", "", "above 0"),
        ("ROIPooling", "x x", "roi_pooling_param { pooled_h: 1 pooled_w: 1 }", "rows of 5"),
        ("ROIPooling", "x rows", "roi_pooling_param { pooled_h: 1 pooled_w: 1 }", "image -9"),
        ("PriorBox", "x x", "", "needs a min_size"),
        ("PriorBox", "x x", "prior_box_param { min_size: 3 max_size: 2 }", "a larger one"),
        ("PriorBox", "x x", "prior_box_param { min_size: 3 aspect_ratio: 0 }", "above 0"),
        ("PriorBox", "x x", "prior_box_param { min_size: 3 step_h: 2 }", "both axes"),
        ("PriorBox", "x x", "prior_box_param { min_size: 3 variance: [1, 2] }", "1 value or 4"),
        ("DetectionOutput", "x x priors", "", "num_classes"),
        ("DetectionOutput", "x x x", "detection_output_param { num_classes: 2 }", "priors must"),
        ("DetectionOutput", "x x priors", "detection_output_param { num_classes: 2 }", "2 priors"),
    ],
)
def test_refusals(kind, bottoms, settings, message):
    shapes = {"x": X, "rows": (3, 5), "priors": (1, 2, 8)}
    with pytest.raises(caffe.CaffeError, match=message):
        net = make_net(inputs(**shapes) + layer(kind, bottoms, "y", settings))
        net.forward(**{name: np.full(shape, -9) for name, shape in shapes.items()})


@pytest.mark.parametrize("case", CASES, ids=str)
def test_check_takes_them_with_and_without_shapes(case):
    case.net()
    assert not check("net.prototxt").problems
    unshaped = layer("Input", "", " ".join(case.bottoms))
    text = unshaped + layer(case.kind, " ".join(case.bottoms), "y", case.settings)
    assert not check(write("unshaped.prototxt", text)).problems


def test_real_caffe_reads_our_weights_files(real_caffe):
    start = inputs(x=X) + conv("x", "a", 6)
    forks = (
        layer("BatchNorm", "a", "b", "batch_norm_param { scale_bias: true }")
        + layer("BN", "b", "c", "bn_param { frozen: true }")
        + layer("Interp", "c", "d", "interp_param { zoom_factor: 2 }")
        + layer("Upsample", "d", "e", "upsample_param { scale: 2 }")
        + layer("Pooling", "e", "f", "pooling_param { kernel_size: 2 ceil_mode: false }")
    )
    net = make_net(start + forks)
    net.save("forks.caffemodel")
    write("plain.prototxt", start)
    script = "import caffe, numpy; net = caffe.Net('plain.prototxt', 1, weights='forks.caffemodel')"
    real_caffe.run("python", "-c", f"{script}; numpy.save('w', net.params['a'][0].data)")
    assert_close(np.load("w.npy"), net.params["a"][0].data, 0)
