"""Pooling."""

from collections.abc import Callable
from functools import partial
from operator import le, sub

import numpy as np

from pycaffe_lite.export.onnx_graph import OnnxGraph, Size, Tensor
from pycaffe_lite.export.registry import lowers
from pycaffe_lite.layer_types.pooling import SPP, PoolingBase


@lowers("Pooling")
def pooling(g: OnnxGraph, layer: PoolingBase, x: Tensor) -> Tensor | list[Tensor]:
    """With Caffe's rounding at any size. STOCHASTIC is as in TEST."""
    windows = None if layer.is_global else _Windows(g, layer, x)
    if layer.method != "MAX":
        average = windows.average if windows else partial(g.op, "GlobalAveragePool")
        return _means(g, layer.method, x, average)
    if len(layer.spec.top) == 1:
        return windows.maxima(x) if windows else g.op("GlobalMaxPool", x)
    g.watch(x)
    if not windows:
        places = g.op("ArgMax", g.reshape(x, [0, 0, -1, 1]), axis=2)
        return [g.op("GlobalMaxPool", x), g.cast(places)]
    y, places = g.ops("MaxPool", 2, x, pads=windows.pad + windows.end, **windows.steps)
    # ONNX counts positions through the whole batch, and Caffe within a channel.
    mask = g.cast(g.op("Mod", places, g.int64([g.size(x, 2) * g.size(x, 3)])))
    mask.is_distinct = all(map(le, layer.window.kernel, layer.window.stride))
    return [y, mask]


class _Windows:
    """A layer's windows, in the form that most runtimes take.

    Rounding up is the same as more padding at the end. But ncnn and PyTorch refuse unequal pads,
    or misread them, so `ceil_mode` says it wherever runtimes agree on what that means.
    """

    def __init__(self, g: OnnxGraph, layer: PoolingBase, x: Tensor) -> None:
        win, size = layer.window, x.shape[2:]
        self.g, self.pad = g, win.pad
        self.steps = {"kernel_shape": win.kernel, "strides": win.stride}
        axes = list(zip(size, win.kernel, win.stride, win.pad, strict=True))
        if g.for_one_size and x.dynamic <= {0, 1}:
            self.end = tuple(map(max, win.pad, win.overhang(size, layer.out_size(size))))
        else:
            # A stride less one rounds up at any size. Less than a kernel keeps a window inside.
            self.end = tuple(min(p + (s - 1) * layer.rounds_up, k - 1) for _, k, s, p in axes)
        self.ceil_mode = int(self.end != self.pad)
        # They differ on a window that starts past the input, or is larger than the padded input.
        self.has_equal_pads = not self.ceil_mode or all(
            p + s <= k <= n + 2 * p for n, k, s, p in axes
        )

    def maxima(self, x: Tensor) -> Tensor:
        if self.has_equal_pads:
            return self.g.op(
                "MaxPool", x, pads=self.pad * 2, ceil_mode=self.ceil_mode, **self.steps
            )
        # Copies of the edge change no maximum.
        padded = self.g.op("Pad", x, self.g.int64([0, 0, *self.pad, 0, 0, *self.end]), mode="edge")
        return self.g.op("MaxPool", padded, **self.steps)

    def average(self, x: Tensor) -> Tensor:
        """Caffe's divisor counts the declared padding, but nothing that hangs beyond it."""
        g, none = self.g, (0,) * len(self.pad)
        if not self.ceil_mode:
            return g.op("AveragePool", x, pads=self.pad * 2, count_include_pad=1, **self.steps)
        if any(self.pad):  # ncnn's converter needs the defaults spelled out.
            x = g.op("Pad", x, g.int64([0, 0, *self.pad] * 2), g.floats(0), mode="constant")
        if self.has_equal_pads:
            return g.op("AveragePool", x, pads=none * 2, ceil_mode=1, **self.steps)
        return g.op("AveragePool", x, pads=(*none, *map(sub, self.end, self.pad)), **self.steps)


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
