"""A DetectionOutput with outlines."""

from pycaffe_lite.dialects.textboxespp import CLOCKWISE, DetectionOutput
from pycaffe_lite.export.boxes import halves
from pycaffe_lite.export.detectors import (
    Priors,
    detection_output,
    lowers_detector,
    moved,
)
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor


@lowers_detector("textboxespp/DetectionOutput")
def outlined_output(g: OnnxGraph, layer: DetectionOutput, *bottoms: Tensor) -> Tensor:
    return detection_output(g, layer, *bottoms, move=_with_outlines)


def _with_outlines(g: OnnxGraph, layer: DetectionOutput, offsets: Tensor, priors: Priors) -> Tensor:
    def shifted(starts: Tensor, points: int) -> Tensor:
        units = g.op("Tile", unit, g.int64([1, 1, points]))
        return g.op("Add", starts, g.op("Mul", g.slice(offsets, 2, 4, 4 + 2 * points), units))

    low, high = halves(g, priors.boxes)
    size = g.op("Sub", high, low)
    unit = g.op("Mul", g.slice(priors.variances, 2, 0, 2), size)
    if layer.has_polygons:
        outline = [shifted(g.op("Gather", priors.boxes, g.integers(CLOCKWISE), axis=2), 4)]
    else:
        centres = g.affine(g.op("Add", low, high), 0.5)
        growth = g.op("Mul", g.slice(offsets, 2, 8), g.slice(priors.variances, 2, 3))
        height = g.op("Mul", g.op("Exp", growth), g.slice(size, 2, 1))
        outline = [shifted(g.op("Concat", centres, centres, axis=2), 2), height]
    return g.op("Concat", moved(g, layer, g.slice(offsets, 2, 0, 4), priors), *outline, axis=2)
