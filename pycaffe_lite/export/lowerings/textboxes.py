"""TextBoxes' last layer."""

from pycaffe_lite.dialects.textboxes import DetectionOutput
from pycaffe_lite.export import detectors
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor


@detectors.lowers_detector("textboxes/DetectionOutput")
def detection_output(g: OnnxGraph, layer: DetectionOutput, *bottoms: Tensor) -> Tensor:
    rows = detectors.detection_output(g, layer, *bottoms)
    boxes = g.slice(rows, 3, 3)
    is_blank = g.op("Less", g.slice(rows, 3, 1, 2), g.floats(0))
    boxes = g.op("Where", is_blank, boxes, g.op("Clip", boxes, g.floats(0), g.floats(1)))
    return g.op("Concat", g.slice(rows, 3, 0, 3), boxes, axis=3)
