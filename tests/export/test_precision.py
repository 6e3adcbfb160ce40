"""Exports in int8 and fp16."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import pycaffe_lite as caffe
from pycaffe_lite.core.random import STREAM
from pycaffe_lite.errors import ExportError
from pycaffe_lite.export import export_files
from pycaffe_lite.export.agreement import Agreement
from tests.export.shipping import (
    classifier,
    detector,
    export,
    run_file,
    save_cell,
    softmax,
)
from tests.support import assert_close, conv, dense, layer


def narrowed(precision, **options):
    options = {"precision": precision, "preprocess": True, "iterations": 4} | options
    return export_files("net.prototxt", "w.caffemodel", "net.onnx", **options).comparison


def weight_types():
    return {x.data_type for x in onnx.load("net.onnx").graph.initializer if len(x.dims) in (2, 4)}


@pytest.mark.parametrize(
    ("precision", "kind", "tolerance"),
    [("int8", TensorProto.INT8, 0.05), ("fp16", TensorProto.FLOAT16, 0.002)],
)
def test_the_report_is_true_of_the_file(precision, kind, tolerance):
    images, labels, scores = classifier(400)
    comparison = narrowed(precision, outputs=["scores"], max_drop=100)
    (found,) = run_file(images.astype(np.float32))
    assert_close(found, scores, tolerance)
    assert len(np.unique(found)) > 256
    assert weight_types() == {kind}
    assert comparison.sizes[1] == Path("net.onnx").stat().st_size < comparison.sizes[0]
    assert comparison.scores == {
        "accuracy": pytest.approx((0.75, np.mean(found.argmax(1) == labels)))
    }
    distance = np.linalg.norm(found - scores) / np.linalg.norm(scores)
    assert comparison.agreements == {"scores": (pytest.approx(1 - distance, abs=1e-5), "values")}


def test_int8_has_a_scale_for_each_channel():
    classifier()
    narrowed("int8", max_drop=100)
    graph = onnx.load("net.onnx").graph
    sizes = {x.name: list(x.dims) for x in graph.initializer}
    restorers = [x.input for x in graph.node if x.op_type == "DequantizeLinear"]
    assert [sizes[x[1]] for x in restorers if len(sizes.get(x[0], [])) == 4] == [[8]]


def test_int8_passes_over_a_grouped_deconvolution():
    growth = "convolution_param { num_output: 4 group: 2 kernel_size: 2 stride: 2 }"
    body = conv("data", "a", 4) + layer("Deconvolution", "a", "b", growth) + dense("b", "scores", 5)
    images, _, scores = classifier(body=body)
    narrowed("int8", outputs=["scores"], max_drop=100)
    assert_close(run_file(images.astype(np.float32))[0], scores, 0.05)


def test_a_drop_past_the_limit_is_refused(capsys):
    """Ranges from black pictures fit no others."""
    images, _, scores = classifier()
    save_cell("pictures/black.png", 9, 9)
    flags = "--int8", "--preprocess", "--calibration=pictures", "--iterations=4"
    assert export(*flags) == 1
    assert "'accuracy' falls by" in capsys.readouterr().err
    assert not Path("net.onnx").exists()
    assert export(*flags, "--max_drop=100") == 0
    same = np.mean(run_file(images.astype(np.float32))[0].argmax(1) == scores.argmax(1))
    assert f"{same:.2%}" in capsys.readouterr().out.partition("same classes in 'prob'")[2]


@pytest.mark.parametrize("precision", ["int8", "fp16"])
def test_a_detector_decodes_its_boxes_in_float32(precision):
    detector()
    for n in range(3):
        save_cell(f"pictures/{n}.png", n, 1)
    comparison = narrowed(precision, preprocess=False, calibration="pictures")
    assert (comparison.agreements, comparison.samples) == ({"found": (1, "boxes")}, 3)
    x = np.zeros((1, 3, 24, 40), np.float32)
    x[..., 8:16, 16:24] = 255
    ((*_, score, x1, y1, x2, y2),) = run_file(x)[0][0, 0]
    assert score == pytest.approx(1 / (1 + np.exp(-4)), abs=0.01)
    assert [x1, y1, x2, y2] == pytest.approx([2 / 5, 1 / 3, 3 / 5, 2 / 3], abs=2e-5)


def test_a_layer_whose_values_would_overflow_stays_in_float32():
    body = (
        conv("data", "a", 4)
        + layer("Power", "a", "large", "power_param { scale: 1e4 }")
        + layer("Power", "large", "small", "power_param { scale: 1e-4 }")
        + dense("small", "scores", 5)
    )
    images, _, scores = classifier(body=body)
    assert narrowed("fp16").kept_in_float == ["large", "small"]
    # Unlike ONNX Runtime on most CPUs, this evaluator really computes in half precision.
    evaluator = ReferenceEvaluator("net.onnx")
    assert_close(evaluator.run(None, {"data": images.astype("f")})[0], softmax(scores), 0.02)


def test_a_live_net_keeps_its_place_in_the_data_and_its_random_stream():
    _, labels, _ = classifier()
    net = caffe.Net("net.prototxt", "w.caffemodel", caffe.TRAIN)
    next_word = STREAM.peek()
    caffe.export_onnx(net, "net.onnx", precision="fp16", iterations=1)
    net.forward()
    assert list(net.blobs["label"].data) == list(labels[:10])
    assert STREAM.peek() == next_word


def test_no_file_without_evidence():
    detector()
    with pytest.raises(ExportError, match="give a folder of typical pictures"):
        narrowed("fp16", preprocess=False, fixed_batch=True)
    save_cell("pictures/black.png", 9, 9)
    with pytest.raises(ExportError, match="nothing to compare"):
        narrowed("fp16", preprocess=False, fixed_batch=True, calibration="pictures")
    with pytest.raises(ExportError, match="iterations is for an export in int8 or fp16"):
        narrowed(None)


def test_boxes_agree_if_each_sure_one_has_a_match():
    def rows(*boxes):
        return np.array([[0, label, score, x, 0, x + 1, 1] for label, score, x in boxes])[
            None, None
        ]

    agreement = Agreement(lists_boxes=True)
    expected = rows((1, 0.9, 0), (1, 0.51, 2), (1, 0.9, 4), (1, 0.9, 6), (1, 0.1, 8))
    agreement.add(rows((1, 0.9, 0.1), (1, 0.49, 2), (2, 0.9, 4), (1, 0.9, 6.5)), expected)
    assert agreement.share == pytest.approx(3 / 7)
