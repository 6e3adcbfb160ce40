"""Takes a kernel's taps to Winograd's points, and their gradient back, six points at a time.

At the points, 3 × 3 weights are four times as large. So they are never stored, and each thread
transforms those that it is about to use.
"""

from functools import cache
from math import prod
from typing import Any

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.jit import helper, inlined
from pycaffe_lite.backends.cpu.simd import LANES, load, multiply_add, store, zeros
from pycaffe_lite.backends.cpu.winograd.transforms import A, B, load_six, store_six

_FINITE_POINTS = 0, A, -A, B, -B
# Lagrange's factors. Those of −a and −b are the same as those of a and b.
_AT_0, _AT_A, _, _AT_B, _ = _FACTORS = tuple(
    1 / prod(p - q for q in _FINITE_POINTS if q != p) for p in _FINITE_POINTS
)


@cache
def tap_factors(size: int) -> Array:
    """(points, taps) along one axis."""
    powers = np.vander(_FINITE_POINTS, size, increasing=True)
    return np.vstack([np.array(_FACTORS)[:, None] * powers, np.eye(size)[-1]]).astype(np.float32)


@inlined
def _column(taps: Array, at: int, step: int, factors: Array) -> Any:
    total = factors[0] * load(taps, at, LANES)
    total = multiply_add(factors[1], load(taps, at + step, LANES), total)
    total = multiply_add(factors[2], load(taps, at + 2 * step, LANES), total)
    if len(factors) == 5:
        total = multiply_add(factors[3], load(taps, at + 3 * step, LANES), total)
        total = multiply_add(factors[4], load(taps, at + 4 * step, LANES), total)
    return total


@helper
def to_points(taps: Array, is_reversed: bool, factors: Array, points: Array, plane: int) -> None:
    """One row of points, whose `factors` are given, from the panels of all the taps."""
    side = len(factors)
    size = len(taps) // (side * side)
    first, step = (len(taps) - size, -size) if is_reversed else (0, size)
    for at in range(0, size, LANES):
        t0 = _column(taps, first + at, side * step, factors)
        t1 = _column(taps, first + at + step, side * step, factors)
        last = t2 = _column(taps, first + at + 2 * step, side * step, factors)
        odd_a = odd_b = t1
        even_a, even_b = multiply_add(t2, A**2, t0), multiply_add(t2, B**2, t0)
        if side == 5:
            t3 = _column(taps, first + at + 3 * step, side * step, factors)
            last = _column(taps, first + at + 4 * step, side * step, factors)
            odd_a, odd_b = multiply_add(t3, A**2, t1), multiply_add(t3, B**2, t1)
            even_a, even_b = multiply_add(last, A**4, even_a), multiply_add(last, B**4, even_b)
        even_a, even_b = even_a * _AT_A, even_b * _AT_B
        values = (
            t0 * _AT_0,
            multiply_add(odd_a, A * _AT_A, even_a),
            multiply_add(odd_a, -A * _AT_A, even_a),
            multiply_add(odd_b, B * _AT_B, even_b),
            multiply_add(odd_b, -B * _AT_B, even_b),
            last,
        )
        store_six(points, at, plane, values)


@inlined
def _add_to_column(taps: Array, at: int, step: int, factors: Array, value: Any) -> None:
    for k in range(len(factors)):
        place = at + k * step
        store(taps, place, LANES, multiply_add(factors[k], value, load(taps, place, LANES)))


@helper
def add_to_taps(points: Array, plane: int, factors: Array, taps: Array) -> None:
    """The transpose of `to_points`."""
    side = len(factors)
    size = len(taps) // (side * side)
    for at in range(0, size, LANES):
        m = load_six(points, at, plane, LANES)
        sum_a, gap_a = (m[1] + m[2]) * _AT_A, (m[1] - m[2]) * (A * _AT_A)
        sum_b, gap_b = (m[3] + m[4]) * _AT_B, (m[3] - m[4]) * (B * _AT_B)
        t2 = multiply_add(sum_a, A**2, multiply_add(sum_b, B**2, m[5] if side == 3 else zeros(1)))
        _add_to_column(taps, at, side * size, factors, multiply_add(m[0], _AT_0, sum_a + sum_b))
        _add_to_column(taps, at + size, side * size, factors, gap_a + gap_b)
        _add_to_column(taps, at + 2 * size, side * size, factors, t2)
        if side == 5:
            t3 = multiply_add(gap_a, A**2, gap_b * B**2)
            t4 = multiply_add(sum_a, A**4, multiply_add(sum_b, B**4, m[5]))
            _add_to_column(taps, at + 3 * size, side * size, factors, t3)
            _add_to_column(taps, at + 4 * size, side * size, factors, t4)
