"""SSD's layers."""

from pycaffe_lite.core.blob import doubles
from pycaffe_lite.dialects.ssd.normalize import Normalize
from pycaffe_lite.dialects.ssd.permute import Permute
from pycaffe_lite.dialects.ssd.priors import PriorBox
from pycaffe_lite.export.boxes import (
    cells,
)
from pycaffe_lite.export.detectors import detection_output, lowers_detector
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.registry import lowers


@lowers("Permute")
def permute(g: OnnxGraph, layer: Permute, x: Tensor) -> Tensor:
    return g.op("Transpose", x, perm=layer.order)


@lowers("Normalize")
def normalize(g: OnnxGraph, layer: Normalize, x: Tensor) -> Tensor:
    squares = g.op("ReduceSumSquare", x, axes=layer.axes)
    norms = g.op("Sqrt", g.op("Add", squares, g.floats(layer.eps, "eps")))
    scale = g.floats(doubles(layer.scale).reshape(layer.scale_shape), "scale")
    return g.op("Mul", g.op("Div", x, norms), scale)


@lowers("PriorBox", "PriorBoxClustered")
def prior_box(g: OnnxGraph, layer: PriorBox, x: Tensor, image: Tensor) -> Tensor:
    """A constant, unless the height or the width is dynamic."""
    if (x.dynamic | image.dynamic).isdisjoint((2, 3)):
        return g.floats(layer.priors(x.shape[2:], image.shape[2:]), "priors")
    rows, columns = g.sizes(x)[2:]
    height, width = layer.image if all(layer.image) else g.sizes(image)[2:]
    extent = g.cast(g.int64([width, height]))
    step = (
        g.floats(layer.step[::-1])
        if all(layer.step)
        else g.op("Div", extent, g.cast(g.int64([columns, rows])))
    )
    centres = g.op("Add", cells(g, rows, columns), g.floats(layer.centres, "centres"))
    centres = g.op("Mul", centres, step)
    pixels = g.op("Add", g.op("Concat", centres, centres, axis=2), g.floats(layer.corners))
    boxes = g.op("Div", pixels, g.op("Concat", extent, extent, axis=0))
    if layer.bounds:
        least, most = map(g.floats, layer.bounds)
        boxes = g.op("Min", g.op("Max", boxes, least), most)
    variances = g.op("Expand", g.floats(layer.variances, "variances"), g.op("Shape", boxes))
    return g.reshape(g.op("Concat", boxes, variances, axis=0), [1, 2, -1])


lowers_detector("DetectionOutput")(detection_output)
