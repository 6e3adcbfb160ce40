"""CRNN's layer."""

import numpy as np

from pycaffe_lite.core import Layer
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.registry import lowers


@lowers("ContinuationIndicator")
def continuation_indicator(g: OnnxGraph, layer: Layer) -> Tensor:
    return g.floats(np.indices(g.top_shapes[0])[0] > 0)
