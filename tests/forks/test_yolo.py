"""YOLO's layers."""

from dataclasses import replace

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.errors import ExportError
from pycaffe_lite.export import export_onnx
from pycaffe_lite.export.lowerings import yolo
from tests.forks import test_layers
from tests.forks.box_cases import RECORDED, V2, V3, assert_in_net, assert_in_onnx
from tests.forks.cases import Case
from tests.forks.recorded import assert_as_recorded, recorded, recorded_net
from tests.forks.runtimes import results_of
from tests.support import assert_close, conv, inputs, layer, make_net, randomize

WIDE = np.array([[-1e4, -90, -20, -1, 0, 0.5, 19, 21, 90]])


def mish(x):
    return x * np.tanh(np.logaddexp(0, x))


def depth_to_space(x):
    y = np.zeros((2, 2, 6, 8))
    for n, c, i, j in np.ndindex(y.shape):
        y[n, c, i, j] = x[n, (i % 2 * 2 + j % 2) * 2 + c, i // 2, j // 2]
    return y


DIFFERENTIABLE = [
    Case("Mish", "", mish),
    Case("ReLU6", "", lambda x: x.clip(0, 6)),
    Case("ReLU6", "relu6_param { negative_slope: -4 }", lambda x: np.maximum(x, -4 * x).clip(0, 6)),
    Case("Reorg", "reorg_param { stride: 2 reverse: true }", depth_to_space, {"x": (2, 8, 3, 4)}),
    RECORDED["yolo reorg"],
]
CASES = [
    *DIFFERENTIABLE,
    Case("Mish", "", mish, {"x": WIDE}),
    *(RECORDED[f"yolo {name}"] for name in ("leaky", "v2", "v3")),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_in_the_net(case, backend):
    assert_in_net(case)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_in_onnx(case):
    assert_in_onnx(case)


@pytest.mark.parametrize("case", DIFFERENTIABLE, ids=str)
def test_gradients(case, backend):
    test_layers.test_gradients_are_finite_differences_in_float64(case, backend)


@pytest.mark.parametrize(
    "name",
    ["relu6_1", "reorg_1", "reorg_2", "yolov3_detection_output_1", "yolov3_detection_output_3"],
)
def test_as_recorded(name, fork_cases, backend):
    # The fork's Reorg passes no gradient.
    assert_as_recorded(fork_cases / name, gradients="reorg" not in name)


def test_relu6_in_place_after_batch_norm(backend):
    text = "force_backward: true " + inputs(x=(1, 1, 1, 4)) + layer("BatchNorm", "x", "y")
    net = make_net(text + layer("Scale", "y", "y") + layer("ReLU6", "y", "y"))
    net.params["scale"][0].data[...] = 10
    y = net.forward(x=np.reshape([-3, -1, 1, 3], (1, 1, 1, 4)))["y"]
    net.backward(y=np.ones_like(y))
    assert_close(y.ravel(), [0, 0, 10 / np.sqrt(5), 6], 1e-5)
    assert_close(net.params["scale"][0].diff, [1 / np.sqrt(5)], 1e-5)


def test_images_do_not_suppress_each_other(fork_cases):
    """The fork pools a batch, and lists all as image 0."""
    folder = fork_cases / "yolov3_detection_output_4"
    net, arrays = recorded_net(folder), recorded(folder)
    together = net.forward(**arrays["in"])["detections"][0, 0].copy()
    (pooled,) = arrays["out"].values()
    assert (abs(pooled[0, 0, :, None, 1:] - together[:, 1:]).max(2).min(1) < 1e-4).mean() > 0.5
    for image in range(2):
        for name, values in arrays["in"].items():
            net.blobs[name].reshape(1, *values.shape[1:])
            net.blobs[name].data[...] = values[image]
        alone = net.forward()["detections"][0, 0]
        assert_close(together[together[:, 0] == image, 1:], alone[:, 1:], 1e-6)


def test_v2_on_an_oblong_grid():
    """The fork takes the width for the height too."""
    x = np.full((1, 16, 2, 5), -30.0)
    x[0, 8:, 1, 3] = 0, 0, np.log(2), 0, 0, -30, 30, -30
    rows = [[[[0, 2, 0.5, (3.5 - 2.4) / 5, (1.5 - 0.95) / 2, (3.5 + 2.4) / 5, (1.5 + 0.95) / 2]]]]
    settings = f"yolo_detection_output_param {{ {V2} }}"
    case = Case("YoloDetectionOutput", settings, lambda x: rows, {"x": x})
    assert_in_net(case)
    assert_in_onnx(case)


def test_gaussian_boxes_lose_their_mean_doubt():
    plain = RECORDED["yolo v3"]
    net, doubts = plain.net(), np.array([0.1, 0.2, 0.3, 0.6])
    bottoms = {}
    for name in plain.bottoms:
        x = net.blobs[name].data.reshape(2, 8, *net.blobs[name].shape[2:])
        x = np.insert(x, [1, 2, 3, 4], np.log(doubts / (1 - doubts))[:, None, None], 1)
        bottoms[name] = x.reshape(1, 24, *x.shape[2:])
    rows = plain.expected(net) * [1, 1, 0.7, 1, 1, 1, 1]
    settings = plain.settings.replace("threshold: 0.4", "threshold: 0.28 gaussian_box: true")
    case = replace(plain, settings=settings, bottoms=bottoms, formula=lambda *_: rows)
    assert_in_net(case)
    assert_in_onnx(case)


def detector(gain=1):
    caffe.set_random_seed(0)
    text = inputs(x=(1, 3, 32, 32)) + conv("x", "a", 4, "kernel_size: 2 stride: 2")
    text += layer("Mish", "a", "a") + layer("Reorg", "a", "coarse", "reorg_param { stride: 2 }")
    text += conv("a", "fine", 16, "kernel_size: 1")
    settings = (
        f"yolov3_detection_output_param {{ {V3.replace('threshold: 0.4', 'threshold: 0.1')} }}"
    )
    net = make_net(text + layer("Yolov3DetectionOutput", "coarse fine", "y", settings), caffe.TEST)
    for blob in (*net.params["a"], *net.params["fine"]):
        blob.data[...] *= gain
    return net


def test_one_file_takes_any_size():
    net = detector()
    export_onnx(net, "net.onnx", dynamic=True)
    net.blobs["x"].reshape(2, 3, 8, 20)
    randomize([net.blobs["x"]])
    for runtime, found in results_of(net, {"x": net.blobs["x"].data}).items():
        assert_close(found["y"], net.forward()["y"], 1e-5, runtime)


@pytest.mark.parametrize("gain", [1e-3, 1e3])
def test_an_untrained_net_exports(gain):
    """Its scores are all but tied, or its boxes immense."""
    assert export_onnx(detector(gain), "net.onnx").error < 1e-4


@pytest.mark.parametrize("fault", [{"limit": 0.25}, {"limit": 0.35}, {"most": 20}])
def test_the_check_allows_ties_but_no_other_suppression(fault, monkeypatch):
    suppress = yolo.suppress
    monkeypatch.setattr(
        yolo, "suppress", lambda *given: suppress(*given[:4], **{"limit": given[4]} | fault)
    )
    with pytest.raises(ExportError, match="starting at layer 'y'"):
        export_onnx(detector(), "net.onnx")


def v3(old, new):
    settings = f"yolov3_detection_output_param {{ {V3.replace(old, new)} }}"
    return layer("Yolov3DetectionOutput", "x x", "y", settings)


def v2(settings):
    return layer("YoloDetectionOutput", "x", "y", f"yolo_detection_output_param {{ {settings} }}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (layer("Reorg", "x", "y"), "needs a stride"),
        (layer("Reorg", "x", "y", "reorg_param { stride: 3 }"), "multiple of 9 channels"),
        (layer("Reorg", "x", "y", "reorg_param { stride: 2 }"), "must divide"),
        (v2(""), "num_classes must be given"),
        (v2("num_classes: 3 biases: [1, 2]"), "5 anchors need 10 biases"),
        (v2(f"{V2} biases: 1"), "pairs"),
        (v2(f"{V2} nms_threshold: 0"), "nms_threshold"),
        (v3("num_classes: 3", "num_classes: 4"), r"shape \(1, 18, height, width\)"),
        (v3("num_box: 2", "num_box: 2 mask_group_num: 3"), "there are 2 bottoms"),
        (v3("[32, 16]", "32"), "anchors_scale"),
        (v3("[1, 2, 0, 1]", "[1, 3, 0, 1]"), "mask must pick"),
        (v3("[1, 2, 0, 1]", "[1, 2]"), "mask must pick"),
    ],
    ids=lambda value: "" if "{" in value else value,
)
def test_refusals(text, message):
    with pytest.raises(caffe.CaffeError, match=message):
        make_net(inputs(x=(1, 16, 2, 3)) + text)
