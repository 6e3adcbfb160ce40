"""The forks' greedy decoder of text."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from pycaffe_lite.core import Array, Layer, Shape
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.registry import lowers, samples
from pycaffe_lite.layer_types.ctc import NOTHING, GreedyDecoder


@lowers("CTCGreedyDecoder")
def decoder(g: OnnxGraph, layer: GreedyDecoder, x: Tensor, mask: Tensor | None = None) -> Tensor:
    """The k-th label that is kept goes to row k. All others go to row 0, which is then cut off."""
    g.watch(x)
    time = g.integers(0)
    scores = x if len(x.shape) == 3 else g.reshape(x, [0, 0, 0])
    path = g.cast(g.op("ArgMax", scores, axis=2, keepdims=0))
    padded = g.op("Pad", path, g.int64([1, 0, 0, 0]), g.floats(NOTHING))
    kept = _differs(g, path, g.floats(layer.blank))
    if layer.merge:
        kept = g.op("Mul", kept, _differs(g, path, g.slice(padded, 0, 0, -1)))
    if mask:
        stops = g.cast(g.op("Equal", mask, g.floats(0)))
        later_stops = g.op("Sub", g.op("CumSum", stops, time), g.slice(stops, 0, 0, 1))
        kept = g.op("Mul", kept, g.cast(g.op("Equal", later_stops, g.floats(0))))
    rows = g.cast(g.op("Mul", g.op("CumSum", kept, time), kept), np.int64)
    empty = g.affine(padded, 0, NOTHING)
    text = g.slice(g.op("ScatterElements", empty, rows, path, axis=0), 0, 1)
    return g.reshape(g.op("Transpose", text, perm=[1, 0]), [0, 0, 1, 1])


@samples("CTCGreedyDecoder", bottom=1)
def masks(layer: Layer, shapes: Sequence[Shape], random: Generator) -> Array:
    """Each sequence ends somewhere in its second half."""
    steps, streams = shapes[1]
    return np.arange(steps)[:, None] <= random.integers(steps // 2, steps, streams)


def _differs(g: OnnxGraph, a: Tensor, b: Tensor) -> Tensor:
    return g.cast(g.op("Not", g.op("Equal", a, b)))
