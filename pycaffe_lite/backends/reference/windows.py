"""Laying an array's sliding windows side by side, and the reverse."""

from collections.abc import Iterator
from itertools import product
from math import prod

from pycaffe_lite.backends.arrays import Array, ArrayModule, Shape
from pycaffe_lite.backends.window import Window

_CHUNK_ELEMENTS = 2**20


def chunks(x: Array, window: Window, out_size: Shape) -> Iterator[slice]:
    """Cuts the batch so that its unfolded windows stay small."""
    per_image = x.shape[1] * prod(window.kernel) * prod(out_size)
    images = max(1, _CHUNK_ELEMENTS // max(1, per_image))
    return (slice(start, start + images) for start in range(0, len(x), images))


def unfold(xp: ArrayModule, x: Array, window: Window, out_size: Shape, fill: float = 0) -> Array:
    """(N, C, space...) → (N, C, taps, out...), with `fill` outside the input."""
    size = x.shape[2:]
    padded = xp.full((*x.shape[:2], *window.padded(size, out_size)), fill, x.dtype)
    padded[window.interior(size)] = x
    return xp.stack([padded[tap] for tap in _taps(window, out_size)], axis=2)


def fold(xp: ArrayModule, windows: Array, window: Window, size: Shape) -> Array:
    """(N, C, taps, out...) → (N, C, space...), adding up where windows overlap."""
    out_size = windows.shape[3:]
    padded = xp.zeros((*windows.shape[:2], *window.padded(size, out_size)), windows.dtype)
    for index, tap in enumerate(_taps(window, out_size)):
        padded[tap] += windows[:, :, index]
    return padded[window.interior(size)]


def _taps(window: Window, out_size: Shape) -> Iterator[tuple[slice, ...]]:
    """For each place in the kernel, in row order, the part of the padded input that it visits."""
    by_axis = [
        [slice(i * d, i * d + (m - 1) * s + 1, s) for i in range(k)]
        for k, d, s, m in zip(window.kernel, window.dilation, window.stride, out_size, strict=True)
    ]
    return ((slice(None), slice(None), *space) for space in product(*by_axis))
