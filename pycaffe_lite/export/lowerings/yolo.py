"""YOLO's layer."""

from pycaffe_lite.dialects.yolo import Upsample
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.registry import lowers


@lowers("yolo/Upsample")
def upsample(g: OnnxGraph, layer: Upsample, x: Tensor) -> Tensor:
    settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return g.op("Resize", x, None, g.floats([1, 1, *layer.scales]), mode="nearest", **settings)
