"""Pooling."""

from collections.abc import Callable
from functools import partial
from operator import le
from typing import Any

import numpy as np

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.export.onnx_graph import OnnxGraph, Size, Tensor
from pycaffe_lite.export.registry import lowers
from pycaffe_lite.layer_types.pooling import SPP, PoolingBase


@lowers("Pooling")
def pooling(g: OnnxGraph, layer: PoolingBase, x: Tensor) -> Tensor | list[Tensor]:
    """With Caffe's rounding at any size. STOCHASTIC is as in TEST."""
    if layer.method != "MAX":
        return _means(g, layer.method, x, partial(_average, g, layer, _overhang(g, layer, x)))
    if len(layer.spec.top) == 1:
        return g.op("GlobalMaxPool", x) if layer.is_global else _maxima(g, layer, x, 1)[0]
    g.watch(x)
    if layer.is_global:
        places = g.op("ArgMax", g.reshape(x, [0, 0, -1, 1]), axis=2)
        return [g.op("GlobalMaxPool", x), g.cast(places)]
    y, places = _maxima(g, layer, x, 2)
    # ONNX counts positions through the whole batch, and Caffe within a channel.
    mask = g.cast(g.op("Mod", places, g.int64([g.size(x, 2) * g.size(x, 3)])))
    mask.is_distinct = all(map(le, layer.window.kernel, layer.window.stride))
    return [y, mask]


def _overhang(g: OnnxGraph, layer: PoolingBase, x: Tensor) -> Shape:
    """End padding that makes rounding down give Caffe's windows: runtimes differ on `ceil_mode`."""
    win, size = layer.window, x.shape[2:]
    if layer.is_global or (g.for_one_size and x.dynamic <= {0, 1}):
        return win.overhang(size, layer.out_size(size))
    # A stride less one rounds up at any size. Less than a kernel keeps each window on the input.
    return tuple(
        min(pad + (stride - 1) * layer.rounds_up, kernel - 1)
        for kernel, stride, pad in zip(win.kernel, win.stride, win.pad, strict=True)
    )


def _geometry(layer: PoolingBase, start: Shape, end: Shape) -> dict[str, Any]:
    win = layer.window
    return {"kernel_shape": win.kernel, "strides": win.stride, "pads": start + end}


def _maxima(g: OnnxGraph, layer: PoolingBase, x: Tensor, count: int) -> list[Tensor]:
    return g.ops("MaxPool", count, x, **_geometry(layer, layer.window.pad, _overhang(g, layer, x)))


def _average(g: OnnxGraph, layer: PoolingBase, overhang: Shape, x: Tensor) -> Tensor:
    """Caffe's divisor counts the declared padding, but nothing that hangs beyond it."""
    if layer.is_global:
        return g.op("GlobalAveragePool", x)
    pad = layer.window.pad
    zeros = tuple(map(min, overhang, pad))
    uncounted = tuple(over - n for over, n in zip(overhang, zeros, strict=True))
    if not any(uncounted):
        return g.op("AveragePool", x, count_include_pad=1, **_geometry(layer, pad, zeros))
    if any(pad):
        x = g.op("Pad", x, g.int64([0, 0, *pad, 0, 0, *zeros]))
    start = (0,) * len(pad)
    return g.op("AveragePool", x, count_include_pad=0, **_geometry(layer, start, uncounted))


def _means(g: OnnxGraph, method: str, x: Tensor, average: Callable[[Tensor], Tensor]) -> Tensor:
    """The plain mean, or for STOCHASTIC Σx² / Σx where Σx > 0."""
    mean, zero = average(x), g.floats(0)
    if method == "AVE":
        return mean
    g.watch(x)
    weighted = g.op("Div", average(g.op("Mul", x, x)), mean)
    return g.op("Where", g.op("Greater", mean, zero), weighted, zero)


@lowers("SPP")
def spp(g: OnnxGraph, layer: SPP, x: Tensor) -> Tensor:
    levels = [_binned(g, level.method, x, 2**n) for n, level in enumerate(layer.levels)]
    if len(levels) == 1:
        return levels[0]
    return g.op("Concat", *(g.op("Flatten", y, axis=1) for y in levels), axis=1)


def _binned(g: OnnxGraph, method: str, x: Tensor, bins: int) -> Tensor:
    """(N, C, bins, bins). The kernel follows the input's size, so no pooling operator will do."""
    size = g.sizes(x)[2:]
    kernel = [(n + bins - 1) // bins for n in size]
    spare = [k * bins - n for k, n in zip(kernel, size, strict=True)]
    pads: list[Size] = [0, 0, *((n + 1) // 2 for n in spare), 0, 0, *(n // 2 for n in spare)]

    def reduce(op: str, fill: float, values: Tensor) -> Tensor:
        padded = g.op("Pad", values, g.int64(pads), g.floats(fill))
        cells = g.reshape(padded, [0, 0, bins, kernel[0], bins, kernel[1]])
        return g.op(op, cells, axes=[3, 5], keepdims=0)

    if method == "MAX":
        return reduce("ReduceMax", float(np.finfo(np.float32).min), x)
    return _means(g, method, x, partial(reduce, "ReduceMean", 0))
