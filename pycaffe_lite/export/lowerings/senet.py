"""SENet's layer."""

from pycaffe_lite.core import Layer
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.registry import lowers


@lowers("Axpy")
def axpy(g: OnnxGraph, layer: Layer, a: Tensor, x: Tensor, y: Tensor) -> Tensor:
    if len(a.shape) != len(x.shape):
        a = g.reshape(a, [0, 0, *(1 for _ in x.shape[2:])])
    return g.op("Add", g.op("Mul", a, x), y)
