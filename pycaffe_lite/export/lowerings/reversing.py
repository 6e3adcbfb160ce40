"""The forks' layers that mirror a blob."""

from pycaffe_lite.export.onnx_graph import END, OnnxGraph, Tensor
from pycaffe_lite.export.registry import lowers
from pycaffe_lite.layer_types.reversing import Reversing


@lowers("Flip", "Reverse")
def reverse(g: OnnxGraph, layer: Reversing, x: Tensor) -> Tensor:
    for axis in layer.axes:
        x = g.op("Slice", x, *(g.int64([n]) for n in (-1, -END, axis, -1)))
    return x
