"""The layers of NormFace and AM-Softmax."""

from pycaffe_lite.core import Layer
from pycaffe_lite.dialects.happynear.normalize import Normalize
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.registry import lowers


@lowers("happynear/Normalize")
def normalize(g: OnnxGraph, layer: Normalize, x: Tensor) -> list[Tensor]:
    rank, missing = len(x.shape), [1] * (4 - len(x.shape))
    image = g.reshape(x, [*[0] * rank, *missing]) if missing else x
    sums = g.op("ReduceSumSquare" if layer.is_l2 else "ReduceL1", image, axes=layer.axes)
    sums = g.op("Add", sums, g.floats(layer.eps, "eps"))
    norms = g.op("Sqrt", sums) if layer.is_l2 else sums
    y = g.op("Div", image, norms)
    if len(g.top_shapes[0]) < 4:
        y = g.reshape(y, [0] * rank)
    return [y, norms][: len(g.top_shapes)]


@lowers("LabelSpecificAdd")
def label_specific_add(g: OnnxGraph, layer: Layer, x: Tensor) -> Tensor:
    """Inference gives it no labels, so it adds nothing."""
    return x
