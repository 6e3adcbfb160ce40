"""The forks' Lstm."""

import numpy as np

from pycaffe_lite.core import Blob
from pycaffe_lite.dialects.junhyukoh import Lstm
from pycaffe_lite.export.lowerings import recurrent
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.registry import lowers, samples


@lowers("Lstm")
def lstm(g: OnnxGraph, layer: Lstm, x: Tensor, markers: Tensor | None = None) -> Tensor:
    """ONNX's LSTM, or a Scan if markers may restart a sequence. Each run starts from zeros."""
    fan_in, streams = layer.wx.shape[1], g.size(x, 1) if layer.leading == 2 else layer.streams
    steps = x
    if (layer.leading, len(x.shape)) != (2, 3):
        steps = g.reshape(x, [-1, streams, fan_in])
        steps.shape = (*layer.z.shape[:2], fan_in)
        steps.dynamic = x.dynamic & {0, layer.leading - 1}
    if markers:
        cont = g.cast(g.cast(g.reshape(markers, [-1, streams]), bool))
        [h] = recurrent.lstm(g, layer, steps, cont)
    else:
        wx, wh, bias = map(_in_onnx_order, (layer.wx, layer.wh, layer.bias))
        biases = g.floats(np.hstack([bias, 0 * bias]), "bias")
        weights = (g.floats(w, "weight") for w in (wx, wh))
        h = g.op("LSTM", steps, *weights, biases, hidden_size=layer.size)
    return g.reshape(h, [0, -1, layer.size] if layer.leading == 2 else [-1, layer.size])


samples("Lstm", bottom=1)(recurrent.continuations)


def _in_onnx_order(param: Blob) -> np.ndarray:
    i, f, o, g = np.split(param.values.read_on_host(), 4)
    return np.concatenate([i, o, f, g])[None]
