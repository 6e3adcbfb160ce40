"""waifu2x's layer."""

from pycaffe_lite.dialects.waifu2x import CropCenter
from pycaffe_lite.export.onnx_graph import END, OnnxGraph, Tensor
from pycaffe_lite.export.registry import lowers


@lowers("CropCenter")
def crop_center(g: OnnxGraph, layer: CropCenter, x: Tensor) -> Tensor:
    starts, stops = g.int64(layer.margins), g.int64(-m or END for m in layer.margins)
    axes = g.int64(range(len(layer.margins)))  # The default, but ncnn's converter needs it.
    return g.op("Slice", x, starts, stops, axes)
