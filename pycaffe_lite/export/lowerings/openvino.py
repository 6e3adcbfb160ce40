"""OpenVINO's DetectionOutput."""

from pycaffe_lite.dialects.openvino.detection import DetectionOutput
from pycaffe_lite.export.detectors import Priors, detect, lowers_detector
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor


@lowers_detector("openvino/DetectionOutput")
def detection_output(
    g: OnnxGraph, layer: DetectionOutput, offsets: Tensor, scores: Tensor, regions: Tensor
) -> Tensor:
    g.watch(offsets, scores, regions)
    count = g.measure(regions, 2) // 5 if 2 in regions.dynamic else layer.count
    pixels = g.slice(g.reshape(regions, [0, -1, 5]), 2, 1)
    boxes = g.op("Div", pixels, g.floats(layer.extent, "extent"))
    return detect(g, layer, offsets, scores, Priors(boxes, g.floats([[[1]]]), count))
