"""Random calls of the kernels that tuned backends override."""

from collections.abc import Iterator
from itertools import product
from math import prod
from random import Random
from typing import Any

import numpy as np

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.reference.normalization import ScaledOutput
from pycaffe_lite.backends.update_step import FUSED_PENALTIES, UpdateStep
from pycaffe_lite.backends.window import Window
from pycaffe_lite.core.random import RandomStream
from pycaffe_lite.solver.rules import RULES


class _Draws(Random):
    widths: Shape
    """The numbers of channels, filters and the like to choose from, smallest first."""


class Call:
    """An array that is given twice is one array to the kernel too."""

    def __init__(self, kernel: str, *args: Any, **options: Any) -> None:
        self.kernel, self.args, self.options = kernel, args, options


def random_calls(seed: int, widths: Shape = (1, 2, 3, 7, 17, 33)) -> Iterator[Call]:
    r = _Draws(seed)
    r.widths = widths
    for kind in ("general", "pointwise", "depthwise"):
        yield from _convolution(r, kind)
    for family in (_products, _pooling, _channels, _normalization, _elements, _lstm, _updates):
        yield from family(r)


def _values(r: _Draws, *shape: int) -> Array:
    """Eighths from −2 to 2. They often tie, and their products are exact, even in TF32."""
    return np.random.default_rng(r.getrandbits(32)).integers(-16, 17, shape).astype(np.float32) / 8


def _shape(r: _Draws) -> Shape:
    return r.choice([1, 5, 70]), r.choice(r.widths), *[r.randint(1, 9)] * r.randint(0, 2)


def _products(r: _Draws) -> Iterator[Call]:
    m, n, k = r.choices([*r.widths, 130], k=3)
    for add in (False, True):
        yield Call("gemm", _values(r, m, k), _values(r, k, n), _values(r, m, n), add=add)


def _convolution(r: _Draws, kind: str) -> Iterator[Call]:
    axes, groups = r.choice([1, 2, 2, 2, 3]), r.choice([1, 1, 2, 3])
    spans = [(1, 4), (1, 3), (0, 2), (1, 2)]
    if kind == "pointwise":
        spans[:3] = (1, 1), (1, 1), (0, 0)
    window = Window(*(tuple(r.randint(*span) for _ in range(axes)) for span in spans))
    size = [extent + r.randint(0, 18 // axes**2 + 3) for extent in window.extent]
    steps = zip(size, window.pad, window.extent, window.stride, strict=True)
    out_size = [(n + 2 * p - e) // s + 1 for n, p, e, s in steps]
    batch, channels, filters = r.randint(1, 5), r.choice(r.widths[:-2]), r.choice(r.widths)
    if kind == "depthwise":
        groups, channels, filters = filters + 1, 1, r.choice([1, 1, 1, 2, 3])
    x = _values(r, batch, channels * groups, *size)
    y = _values(r, batch, filters * groups, *out_size)
    w = _values(r, filters * groups, channels, *window.kernel)
    columns = _values(r, batch, x.shape[1] * prod(window.kernel), *out_size)
    yield Call("convolve", x, w, r.choice([None, _values(r, len(w))]), y, window, groups)
    yield Call("convolve_input_grad", y, w, x, window, groups)
    yield Call("convolve_weight_grad", x, y, w, window, groups)
    yield Call("im2col", x, columns, window)
    yield Call("im2col_grad", columns, x, window)


def _pooling(r: _Draws) -> Iterator[Call]:
    kernel, size = ((r.randint(*span), r.randint(*span)) for span in ((1, 4), (4, 15)))
    stride, pad = tuple(r.randint(1, k + 1) for k in kernel), tuple(map(r.randrange, kernel))
    steps = zip(size, kernel, stride, pad, strict=True)
    out_size = [min(-(-(n + 2 * p - k) // s), (n + p - 1) // s) + 1 for n, k, s, p in steps]
    window, planes = Window(kernel, stride, pad, (1, 1)), (r.randint(1, 5), r.choice(r.widths))
    x, y = _values(r, *planes, *size), _values(r, *planes, *out_size)
    Backend(np).max_pool(x, np.empty_like(y), argmax := np.empty(y.shape, np.int32), window)
    yield Call("max_pool", x, y, np.zeros_like(argmax), window)
    yield Call("max_pool_grad", y, argmax, x, window)
    yield Call("average_pool", x, y, window)
    yield Call("average_pool_grad", y, x, window)


def _channels(r: _Draws) -> Iterator[Call]:
    shape = _shape(r)
    x, y = _values(r, *shape), _values(r, *shape)
    yield Call("channel_sums", x)
    yield Call("channel_sums", x, y)
    for scale, shift in product(*([None, _values(r, shape[1])] for _ in range(2))):
        yield Call("channel_affine", x, y, scale=scale, shift=shift, add=r.random() < 0.5)


def _normalization(r: _Draws) -> Iterator[Call]:
    shape = _shape(r)
    x, normalized, y, dy, dx = (_values(r, *shape) for _ in range(5))
    mean, inverse_std, scale, shift = _values(r, 4, shape[1])
    yield Call("channel_moments", x + 100)
    endings = [ScaledOutput(y, scale, r.choice([None, shift]), slope) for slope in (None, 0, 0.25)]
    for scaled in (None, *endings):
        yield Call("normalize", x, r.choice([x, normalized, y]), mean, inverse_std, scaled)
        frozen = r.random() < 0.3
        yield Call(
            "normalize_grad", dy, r.choice([dy, dx]), normalized, inverse_std, frozen, scaled
        )


def _lstm(r: _Draws) -> Iterator[Call]:
    streams, size = r.choice([5, 70]), r.choice(r.widths)
    z, dz = _values(r, 2, streams, 4 * size)
    cont, (c_before, c, h, dc) = _values(r, streams, 1), _values(r, 4, streams, size)
    yield Call("lstm_cell", z * r.choice([1, 100]), cont, c_before, c, h)
    yield Call("lstm_cell_grad", z, cont, c_before, c, dc, h, dz)


def _elements(r: _Draws) -> Iterator[Call]:
    shape = _shape(r)
    x, y, z = (_values(r, *shape) for _ in range(3))
    yield Call("relu", x, r.choice([x, y]), r.choice([0, 0.1]))
    yield Call("relu_grad", x, y, z, r.choice([0, -0.3]))
    terms = [x, y, z][: r.randint(1, 3)]
    total = r.choice([x, _values(r, *shape)])
    yield Call("weighted_sum", terms, r.choices([1, -0.5], k=len(terms)), total)
    yield Call("draw_dropout", RandomStream(r.getrandbits(32)), r.choice([0.2, 0.5, 1]), 1.5, x)
    yield Call("add_rows", _values(r, 9, *shape[1:]), np.array(r.choices(range(9), k=len(x))), x)


def _updates(r: _Draws) -> Iterator[Call]:
    """The decay is exact: where it cancels a gradient, adaptive rules would magnify rounding."""
    numbers = 0.5, 0.1, 0.75, 0.875, 0.9375, 1e-4, 1.5, 0.3, 0.8
    for (name, rule), penalty, proximal in product(RULES.items(), FUSED_PENALTIES, [False, True]):
        step = UpdateStep(name, penalty, proximal, *numbers)
        w, grad, *history = _values(r, 2 + rule.history, r.choice([100, 256, 257]))
        yield Call("fused_update", step, w, grad, list(map(abs, history)))
