"""Pooling regions, and the losses and the mining that train on them."""

from itertools import product
from math import ceil, floor

import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from scipy.special import huber, log_softmax

import pycaffe_lite as caffe
from pycaffe_lite.checking import check
from pycaffe_lite.export import export_onnx
from pycaffe_lite.export.verify import open_session
from tests.forks import test_exports, test_layers
from tests.forks.cases import Case, X
from tests.forks.recorded import assert_as_recorded
from tests.support import assert_close, inputs, layer, make_net, write


def some_regions(scale, shape):
    """Among them are halves to be rounded, reversed corners, and corners outside the image."""
    random = np.random.RandomState(shape[0])
    corners = random.randint(-2 / scale, 17 / scale, (shape[0], 2, 2)) / 2
    corners[2:].sort(1)
    return np.column_stack([random.randint(0, 2, shape[0]), corners.reshape(-1, 4)]).reshape(shape)


def position_sensitive(outputs, size, scale, shape):
    def span(first, last, i):
        first, last = (np.float32(np.sign(n) * floor(abs(n) + 0.5)) for n in (first, last))
        step = max((last + 1 - first) * scale, np.float32(0.1)) / size
        start, stop = floor(i * step + first * scale), ceil((i + 1) * step + first * scale)
        return slice(max(start, 0), max(stop, 0))

    def formula(x, regions):
        y = np.zeros((len(regions), outputs, size, size))
        for r, d, i, j in np.ndindex(y.shape):
            image, x1, y1, x2, y2 = regions[r].ravel()
            cells = x[int(image), (d * size + i) * size + j, span(y1, y2, i), span(x1, x2, j)]
            y[r, d, i, j] = cells.mean() if cells.size else 0
        return y

    settings = f"output_dim: {outputs} group_size: {size} spatial_scale: {scale}"
    bottoms = {"x": (2, outputs * size**2, 5, 7), "regions": some_regions(scale, shape)}
    return Case("PSROIPooling", f"psroi_pooling_param {{ {settings} }}", formula, bottoms)


def aligned(down, across, scale):
    def formula(x, regions):
        y = np.zeros((len(regions), x.shape[1], down + 1, across + 1))
        for r, c in np.ndindex(y.shape[:2]):
            x1, y1, x2, y2 = regions[r, 1:] * scale - 0.5
            at = np.meshgrid(np.linspace(y1, y2, down + 1), np.linspace(x1, x2, across + 1))
            is_inside = (abs(at[0] - 2) <= 2.5) & (abs(at[1] - 3) <= 3.5) & (x1 < x2) & (y1 < y2)
            samples = map_coordinates(x[int(regions[r, 0]), c], at, order=1, mode="nearest")
            y[r, c] = (samples * is_inside).T
        return y

    settings = f"pooled_h: {down} pooled_w: {across} spatial_scale: {scale}"
    bottoms = {"x": X, "regions": some_regions(scale, (12, 5))}
    return Case("ROIAlign", f"roi_pooling_param {{ {settings} }}", formula, bottoms)


def box_loss(settings, divisor, *weights):
    return Case(
        "SmoothL1LossOHEM",
        f"loss_param {{ {settings} }}",
        lambda a, b, w=1: huber(1, w * (a - b)).sum() / divisor,
        {"a": X, "b": X} | dict(zip("w", weights, strict=False)),
    )


LABELS = np.random.RandomState(0).randint(-1, 6, (2, 1, 5, 7))
WEIGHTS = np.random.RandomState(0).randint(0, 4, X) / 2


def entropies(x, labels):
    return -np.take_along_axis(log_softmax(x, 1), labels.astype(int), 1) * (labels >= 0)


def class_loss(settings, divisor):
    return Case(
        "SoftmaxWithLossOHEM",
        f"loss_param {{ ignore_label: -1 {settings} }}",
        lambda x, labels: entropies(x, labels).sum() / divisor,
        {"x": X, "labels": LABELS},
    )


POOLING = [
    position_sensitive(2, 3, 0.25, (12, 5)),
    position_sensitive(3, 1, 1, (7, 5, 1, 1)),
    position_sensitive(1, 7, 0.0625, (9, 5)),
    aligned(2, 4, 0.25),
    aligned(1, 1, 1),
]
LOSSES = [
    box_loss("", 70),
    box_loss("normalize: false", 2, WEIGHTS),
    box_loss("normalization: PRE_FIXED pre_fixed_normalizer: 12.5", 12.5, WEIGHTS),
    box_loss("normalization: NONE", 1),
    class_loss("", (LABELS >= 0).sum()),
    class_loss("normalization: PRE_FIXED pre_fixed_normalizer: 128", 128),
    Case("L1Loss", "", lambda a, b: abs(a - b).sum() / 2, {"a": X, "b": X}),
]
CASES = POOLING + LOSSES


@pytest.mark.parametrize("case", CASES, ids=str)
def test_formula_and_gradients(case, backend):
    test_layers.test_formula(case, backend)
    test_layers.test_gradients_are_finite_differences_in_float64(case, backend)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_check(case):
    test_layers.test_check_takes_them_with_and_without_shapes(case)


@pytest.mark.parametrize(("case", "dynamic"), list(product(POOLING, (None, False))), ids=str)
def test_export(case, dynamic):
    test_exports.test_formula(case, dynamic)


def test_psroi_pooling_as_recorded(fork_cases, backend):
    assert_as_recorded(fork_cases / "psroi_pooling_1")


def test_small_bins_are_exact_in_a_large_bright_map():
    x = np.random.default_rng(0).normal(100, 1, (1, 1, 150, 200)).astype(np.float32)
    feed = {"x": x, "regions": np.float32([[0, 198, 147, 198, 147]])}
    settings = "psroi_pooling_param { output_dim: 1 group_size: 1 spatial_scale: 1 }"
    pooling = layer("PSROIPooling", "x regions", "y", settings)
    export_onnx(net := make_net(inputs(x=x.shape, regions=(1, 5)) + pooling), "net.onnx")
    for y in net.forward(**feed)["y"], *open_session("net.onnx").run(None, feed):
        assert_close(y.ravel(), [x[0, 0, 147, 198]], 1e-6)


def test_roi_align_as_in_its_fork(backend):
    """The numbers are from zhaoweicai/cascade-rcnn at 2252f46."""
    settings = "roi_pooling_param { pooled_h: 1 pooled_w: 2 spatial_scale: 0.25 }"
    text = inputs(x=(1, 1, 4, 6), regions=(3, 5)) + layer("ROIAlign", "x regions", "y", settings)
    net = make_net("force_backward: true " + text)
    regions = np.array([[0, 0, 3, 17, 9], [0, -5, 4, 23, 15], [0, 9, 5, 9, 12]])
    y = net.forward(x=np.arange(24).reshape(1, 1, 4, 6) ** 2 % 17, regions=regions)["y"]
    expected = [[16, 179, 458, 208, 389, 158], [0, 268, 160, 0, 248, 64], [0] * 6]
    assert_close(32 * y.reshape(3, 6), expected, 1e-6)
    expected = [
        [24, 13, 27, 6, 18, 16],
        [16, 10, 22, 4, 12, 16],
        [24, 9, 15, 6, 18, 0],
        [0, 8, 24, 0, 0, 32],
    ]
    assert_close(32 * net.backward(y=np.ones(y.shape))["x"][0, 0], expected, 1e-6)


def test_each_positions_own_loss_and_its_gradient(backend):
    text = "force_backward: true " + inputs(x=X, labels=LABELS.shape, a=X, b=X, w=X)
    settings = "loss_param { ignore_label: -1 } loss_weight: [0, 0, 0]"
    text += layer("SoftmaxWithLossOHEM", "x labels", "mean p class", settings)
    text += layer("SmoothL1LossOHEM", "a b w", "total box", "loss_weight: [0, 0]")
    net, (x, a, b) = make_net(text), np.random.RandomState(0).standard_normal((3, *X))
    y = net.forward(x=x, labels=LABELS, a=a, b=b, w=WEIGHTS)
    assert_close(y["class"], entropies(x, LABELS), 1e-5)
    assert_close(y["box"], huber(1, WEIGHTS * (a - b)).sum(1, keepdims=True), 1e-5)

    net.blobs["class"].diff[...] = net.blobs["box"].diff[...] = dy = x[:, :1]
    gradients = net.backward()
    slopes = np.exp(log_softmax(x, 1)) - (np.arange(6)[:, None, None] == LABELS)
    assert_close(gradients["x"], dy * (LABELS >= 0) * slopes, 1e-5)
    assert_close(gradients["a"], dy * WEIGHTS * (WEIGHTS * (a - b)).clip(-1, 1), 1e-5)


def test_each_image_keeps_its_hardest_regions(backend):
    text = inputs(regions=(6, 5, 1, 1), losses=(6, 1, 1, 1), labels=(6,), weights=(6, 8))
    settings = "box_annotator_ohem_param { roi_per_img: 2 ignore_label: -7 }"
    text += layer("BoxAnnotatorOHEM", "regions losses labels weights", "kept masked", settings)
    net, weights = make_net(text), np.arange(1, 49).reshape(6, 8)
    net.blobs["regions"].data[:, 0].flat = [2, 0, 2, 0, 2, 1]
    net.blobs["losses"].data.flat = [5, 0.1, 9, 0.2, 7, 0]
    net.blobs["labels"].data[...], net.blobs["weights"].data[...] = range(10, 16), weights
    y = net.forward()
    assert_close(y["kept"], np.reshape([-7, 11, 12, 13, 14, 15], (6, 1, 1, 1)), 0)
    assert_close(y["masked"][..., 0, 0], weights * (np.arange(6) > 0)[:, None], 0)


@pytest.mark.parametrize(
    ("kind", "bottoms", "tops", "settings", "message"),
    [
        ("PSROIPooling", "x rows", "y", "", "above 0"),
        ("PSROIPooling", "x rows", "y", POOLING[0].settings, "18 channels"),
        ("ROIAlign", "x rows", "y", "", "roi_pooling_param's"),
        ("ROIAlign", "x rows", "y", POOLING[-1].settings, "image 9"),
        ("SmoothL1LossOHEM", "x x rows", "y", "", "do not fit"),
        ("SoftmaxWithLoss", "x rows", "y", "loss_param { normalization: PRE_FIXED }", "only the"),
        ("BoxAnnotatorOHEM", "rows rows rows rows", "y z", "", "roi_per_img"),
        (
            "BoxAnnotatorOHEM",
            "rows rows rows rows",
            "y z",
            "box_annotator_ohem_param { roi_per_img: 1 }",
            r"\(3, 1, 1, 1\) is needed",
        ),
    ],
)
def test_refusals(kind, bottoms, tops, settings, message):
    with pytest.raises(caffe.CaffeError, match=message):
        net = make_net(inputs(x=X, rows=(3, 5)) + layer(kind, bottoms, tops, settings))
        net.forward(x=np.zeros(X), rows=np.full((3, 5), 9))


def test_person_searchs_region_of_four_numbers_is_a_placeholder():
    text = 'input: ["x", "rois"] input_shape { dim: [1, 2, 4, 4] } input_shape { dim: [1, 4] }'
    text += layer("ROIPooling", "x rois", "y", "roi_pooling_param { pooled_h: 1 pooled_w: 1 }")
    assert not check(write("net.prototxt", text)).problems
    assert make_net(text).blobs["rois"].shape == (1, 5)
