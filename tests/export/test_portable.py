"""Forms of an export that serve other tools: compact weights, no suppression, traceable sizes."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.quantization.shape_inference import quant_pre_process

import pycaffe_lite as caffe
from pycaffe_lite.errors import ExportError
from tests.export.shipping import BODY, detector, export, run_file
from tests.export.support import assert_exports_right, run, run_in_opencv, trained
from tests.support import ROOT, XAVIER, assert_close, conv, inputs, layer


def operators(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def test_lenet_with_98_percent_zeros_takes_under_100_kb():
    net, random = (
        trained((ROOT / "models/lenet/lenet_deploy.prototxt").read_text()),
        np.random.default_rng(0),
    )
    for weights, _ in net.params.values():
        weights.data[random.random(weights.shape) < 0.98] = 0
    dense = assert_exports_right(net, dense_weights=True)
    assert Path("net.onnx").stat().st_size > 1_700_000
    assert_exports_right(net)
    assert Path("net.onnx").stat().st_size < 100_000
    assert_close(run_in_opencv("net.onnx", run(net), ["prob"])[0], net.blobs["prob"].data, 1e-5)

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = "loaded.onnx"
    onnxruntime.InferenceSession("net.onnx", options)
    assert operators("loaded.onnx") == dense


def test_a_detector_without_its_suppression(capsys):
    detector()
    assert export("--no_suppression") == 0
    assert "'found_scores': batch x found_scores_1 x 2" in capsys.readouterr().out
    assert not {"NonMaxSuppression", "TopK", "ScatterElements"} & set(operators("net.onnx"))
    x = np.zeros((2, 3, 8, 16), np.float32)
    x[1, ..., 8:] = 255
    boxes, scores = run_file(x)
    assert_close(boxes, [[[0, 0, 0.5, 1], [0.5, 0, 1, 1]]] * 2, 1e-4)
    assert_close(scores[..., 1], 1 / (1 + np.exp([[4, 4], [4, -4]])), 1e-5)
    with pytest.raises(ExportError, match="there is no suppression"):
        caffe.export_onnx(trained(inputs(data=(1, 3, 6, 6)) + BODY), "x.onnx", suppression=False)


def test_yolo_without_its_suppression():
    settings = "yolo_detection_output_param { num_classes: 2 num_box: 1 biases: [1, 2] }"
    net = trained(inputs(data=(1, 7, 2, 1)) + layer("YoloDetectionOutput", "data", "y", settings))
    report = caffe.export_onnx(net, "net.onnx", suppression=False, dynamic=False)
    assert list(report.outputs) == ["y_boxes", "y_scores", "y_labels"]
    x = np.zeros((1, 7, 2, 1), np.float32)
    x[0, 5:, :, 0] = [[99, 0], [0, 99]]
    boxes, scores, labels = run_file(x)
    assert_close(boxes, [[[0, -0.25, 1, 0.75], [0, 0.25, 1, 1.25]]], 1e-6)
    assert (scores.tolist(), labels.tolist()) == ([[[0.5], [0.5]]], [[[1], [2]]])


@pytest.mark.parametrize("join", ["Eltwise", "Concat", None])
def test_onnx_runtimes_preparation_for_quantising_takes_any_size(join):
    if join:
        growth = f"convolution_param {{ num_output: 2 kernel_size: 4 stride: 2 {XAVIER} }}"
        assert_exports_right(
            trained(
                inputs(data=(1, 2, 8, 8))
                + conv("data", "small", 2, "kernel_size: 3 stride: 2 pad: 1")
                + layer("Deconvolution", "small", "large", growth)
                + layer("Crop", "large data", "cut", "crop_param { offset: 1 }")
                + layer(join, "cut data", "y")
            ),
            dynamic=True,
        )
    else:
        detector()
        text = Path("net.prototxt").read_text().replace('bottom: "data"', 'bottom: "quarter"')
        halving = "kernel_size: 3 stride: 2"
        stem = conv("data", "half", 3, halving) + conv("half", "quarter", 3, halving)
        net = trained(text.replace("32, 32", "40, 40").replace("\n", f"\n{stem}", 1))
        for blob in net.params["offsets"]:
            blob.data[...] /= 100
        caffe.export_onnx(net, "net.onnx", dynamic=True)
    quant_pre_process("net.onnx", "prepared.onnx")
    onnx.checker.check_model("prepared.onnx")
