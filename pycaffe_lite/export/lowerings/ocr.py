"""caffe_ocr's Transpose."""

from pycaffe_lite.dialects.ocr.sequences import Transpose
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.registry import lowers


@lowers("Transpose")
def transpose(g: OnnxGraph, layer: Transpose, x: Tensor) -> Tensor:
    return g.op("Transpose", x, perm=layer.order)
