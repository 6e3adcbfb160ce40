"""Each of the forks' layers in ONNX, against its formula."""

import numpy as np
import onnx
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.errors import ExportError
from pycaffe_lite.export import detectors, export_onnx
from pycaffe_lite.export.verify import open_session
from tests.forks import formulas
from tests.forks.cases import CASES, X
from tests.forks.runtimes import results_of
from tests.support import XAVIER, assert_close, conv, dense, inputs, layer, make_net, randomize

DEPLOYED = [
    case
    for case in CASES
    if case.phase == caffe.TEST and case.kind != "SmoothL1Loss" and "eta" not in case.settings
]


IMAGE = (1, 3, 24, 32)
PRIORS = (
    "prior_box_param {{ min_size: 6 max_size: 9 aspect_ratio: 2 variance: [1, 1, 0.5, 0.5] {} }}"
)
SSD = (
    conv("x", "a", 4, "kernel_size: 3 stride: 4")
    + layer("Normalize", "a", "n", "norm_param { across_spatial: false }")
    + "".join(
        conv("n", head, outputs, "kernel_size: 1")
        + layer("Permute", head, f"{head}_last", "permute_param { order: [0, 2, 3, 1] }")
        + layer("Flatten", f"{head}_last", f"{head}_flat")
        for head, outputs in (("offsets", 16), ("scores", 12))
    )
    + layer("PriorBox", "n x", "priors", PRIORS.format(""))
    + layer(
        "DetectionOutput",
        "offsets_flat scores_flat priors",
        "y",
        "detection_output_param { num_classes: 3 code_type: CENTER_SIZE keep_top_k: 90 "
        "confidence_threshold: 0.1 nms_param { top_k: 200 } }",
    )
)
FULLY_CONVOLUTIONAL = {
    "SSD": SSD,
    "fixed steps": layer("PriorBox", "x x", "y", PRIORS.format("step_h: 3 step_w: 2 clip: true")),
    "fixed image": layer("PriorBox", "x x", "y", PRIORS.format("img_h: 30 img_w: 50")),
    "SegNet": conv("x", "a", 4)
    + layer("BN", "a", "a", "bn_param { bn_mode: INFERENCE scale_filler { value: 2 } }")
    + layer("Pooling", "a", "b mask", "pooling_param { kernel_size: 2 stride: 2 }")
    + layer("Upsample", "b mask", "y"),
    "ShuffleNet": conv("x", "a", 6)
    + layer("ShuffleChannel", "a", "b", "shuffle_channel_param { group: 3 }")
    + layer("ConvolutionDepthwise", "b", "c", f"convolution_param {{ kernel_size: 3 {XAVIER} }}")
    + layer("Pooling", "c", "y", "pooling_param { kernel_size: 3 stride: 2 ceil_mode: false }"),
    "resizing": layer("Interp", "x", "a", "interp_param { shrink_factor: 3 pad_end: -1 }")
    + layer("Upsample", "a", "b", "upsample_param { scale: 2 }")
    + layer("CropCenter", "b", "c", "crop_center_param { crop_size: [0, 0, 1, 2] }")
    + layer("Interp", "c x", "y"),
}


@pytest.mark.parametrize("case", DEPLOYED, ids=str)
@pytest.mark.parametrize("dynamic", [None, False])
def test_formula(case, dynamic):
    net = case.net()
    export_onnx(net, "net.onnx", dynamic=dynamic)
    feed = {name: net.blobs[name].data for name in case.bottoms}
    for runtime, found in results_of(net, feed).items():
        assert_close(found["y"], case.expected(net), 1e-5, runtime)


@pytest.mark.parametrize("name", FULLY_CONVOLUTIONAL)
def test_one_file_takes_any_size(name):
    caffe.set_random_seed(0)
    net = make_net(inputs(x=IMAGE) + FULLY_CONVOLUTIONAL[name], caffe.TEST)
    export_onnx(net, "net.onnx", dynamic=True)
    for shape in (IMAGE, (3, 3, 14, 10), (2, 3, 38, 46)):
        net.blobs["x"].reshape(*shape)
        randomize([net.blobs["x"]])
        expected = net.forward()["y"]
        for runtime, found in results_of(net, {"x": net.blobs["x"].data}).items():
            assert_close(found["y"], expected, 1e-5, f"{runtime} at {shape}")


def test_the_check_finds_a_detector_wrong_that_noise_leaves_silent(monkeypatch):
    text = inputs(x=IMAGE) + SSD.replace("threshold: 0.1", "threshold: 50")
    net = make_net(text, caffe.TEST)
    export_onnx(net, "net.onnx")
    monkeypatch.setattr(detectors, "_clipped", lambda g, boxes, clips: g.op("Relu", boxes))
    with pytest.raises(ExportError, match=r"starting at layer 'y' \(DetectionOutput\)"):
        export_onnx(net, "wrong.onnx")


def test_a_training_net_loses_its_box_loss():
    text = inputs(x=IMAGE, target=(1, 4)) + dense("x", "boxes", 4)
    net = make_net(text + layer("SmoothL1Loss", "boxes target", "loss"))
    report = export_onnx(net, "net.onnx")
    assert (list(report.inputs), list(report.outputs)) == (["x"], ["boxes"])


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("BN", "bn_param { eps: 1 }"), ("BatchNorm", "batch_norm_param { scale_bias: true }")],
)
def test_statistics_that_have_seen_no_data_are_refused(kind, settings):
    net = make_net(inputs(x=X) + conv("x", "a", 2) + layer(kind, "a", "a", settings), caffe.TEST)
    with pytest.raises(ExportError, match="never seen data"):
        export_onnx(net, "net.onnx")


def test_an_overlap_limit_that_adapts_is_refused():
    (case,) = (case for case in CASES if "eta" in case.settings)
    with pytest.raises(ExportError, match="no eta"):
        export_onnx(case.net(), "net.onnx")


def scattered_places(feed):
    model = onnx.load("net.onnx")
    (node,) = (node for node in model.graph.node if node.op_type == "ScatterElements")
    model.graph.output.add(name=node.input[1])
    return open_session(model.SerializeToString()).run([node.input[1]], feed)[0]


@pytest.mark.parametrize("kernel", [2, 3])
def test_unpooling_scatters_to_no_place_twice(kernel):
    """Windows that overlap may share their maximum. ONNX leaves repeated indices undefined."""
    window = f"kernel_size: {kernel} stride: 2 pad: 1"
    pool = layer("Pooling", "x", "a mask", f"pooling_param {{ {window} }}")
    text = pool + conv("a", "b", 3, "kernel_size: 3 pad: 1") + layer("Upsample", "b mask", "y")
    net = make_net(inputs(x=IMAGE) + text, caffe.TEST)
    assert export_onnx(net, "net.onnx").inputs["x"] == ("batch", 3, "height", "width")
    net.blobs["x"].reshape(2, 3, 10, 14)
    randomize([net.blobs["x"]])
    net.forward()
    feed = {"x": net.blobs["x"].data}
    assert np.diff(np.sort(scattered_places(feed))).all()
    expected = formulas.unpool(net.blobs["b"].data, net.blobs["mask"].data, 12, 16)
    for runtime, found in results_of(net, feed).items():
        assert_close(found["y"], expected, 1e-5, runtime)
