"""What follows a convolution, done as its sums are stored: scale and shift, add, and rectify."""

from math import lcm
from typing import Any

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.jit import inlined
from pycaffe_lite.backends.cpu.loops import pitch_of
from pycaffe_lite.backends.cpu.simd import (
    LANES,
    load,
    load_like,
    multiply_add,
    store,
    where_greater,
)
from pycaffe_lite.backends.cpu.team import Part, parallel, parts_for, share
from pycaffe_lite.backends.cpu.workspace import flat, or_absent, spanned

Finish = tuple[Array, Array]
"""Each channel's scale, then the shifts and the slopes; and a residual, laid out as the result."""

_WIDEST = 4 * LANES


def finish_with(
    channels: int, scale: Array = 1, shift: Array = 0, slope: Array = 1, residual: Array = None
) -> Finish:
    terms = np.zeros((3, channels + _WIDEST), np.float32)  # So that no load needs a mask.
    terms[0, :channels], terms[1, :channels], terms[2, :channels] = scale, shift, slope
    return terms.ravel(), or_absent(residual)


@inlined
def finished(sums: Any, finish: Finish, channel: int, at: int, count: int) -> Any:
    terms, residual = finish
    row = np.int64(np.uint64(len(terms)) // np.uint64(3))
    scale = load_like(terms, channel, _WIDEST, sums)
    value = multiply_add(sums, scale, load_like(terms, row + channel, _WIDEST, sums))
    if len(residual):
        value += load_like(residual, at, count, sums)
    slope = load_like(terms, 2 * row + channel, _WIDEST, sums)
    # Adding 0 turns −0 into 0.
    return where_greater(value, 0, value, multiply_add(value, slope, 0))


@inlined
def store_finished(y: Array, at: int, count: int, sums: Any, finish: Finish, channel: int) -> None:
    store(y, at, count, finished(sums, finish, channel, at, count))


def terms_for_rows(y: Array, scale: Array = 1, shift: Array = 0, slope: Array = 1) -> Array:
    """For `finish_rows`. If y has no gaps, a row is as many positions as fill whole vectors."""
    channels = y.shape[1]
    terms = finish_with(channels, scale, shift, slope)[0].reshape(3, -1)[:, :channels]
    width = lcm(channels, LANES) if pitch_of(y) == channels else channels
    return finish_with(width, *np.tile(terms, width // channels))[0]


def finish_rows(x: Array, y: Array, terms: Array, residual: Array | None = None) -> None:
    """Finishes values that are already stored. All arrays are channels-last."""
    width = len(terms) // 3 - _WIDEST
    pitch = max(width, pitch_of(y))
    _finish_rows(parts_for(x.size), flat(x), spanned(y), width, pitch, (terms, or_absent(residual)))


@parallel
def _finish_rows(part: Part, x: Array, y: Array, width: int, pitch: int, finish: Finish) -> None:
    for row in range(*share(-(-len(x) // width), part)):
        length = min(width, len(x) - row * width)
        for c in range(0, length, LANES):
            value = load(x, row * width + c, length - c)
            store_finished(y, row * pitch + c, length - c, value, finish, c)
