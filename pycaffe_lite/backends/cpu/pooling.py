"""Pooling on channels-last arrays. Each thread owns whole images; channels go across lanes."""

from typing import Any

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.copying import channels_last_input, channels_last_output, clear
from pycaffe_lite.backends.cpu.jit import inlined, keep_loops_rolled
from pycaffe_lite.backends.cpu.simd import (
    LANES,
    int_bits,
    load,
    load_like,
    peek,
    store,
    where_greater,
    zeros,
)
from pycaffe_lite.backends.cpu.team import Part, parallel, parts_for, share
from pycaffe_lite.backends.cpu.workspace import flat
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.reference.pooling import LOWEST
from pycaffe_lite.backends.window import Window

Axis = tuple[int, ...]
"""The input size, output size, kernel, stride, pad and dilation along one axis."""
Geometry = tuple[int, int, Axis, Axis]
"""The images, the channels, and the axes down and across."""


class TunedPooling(Backend):
    def max_pool(self, x: Array, y: Array, argmax: Array, window: Window) -> None:
        x, geometry = channels_last_input("input", x), _geometry(x, y, window)
        with channels_last_output("output", y) as y, channels_last_output("argmax", argmax) as at:
            _find_maxima(parts_for(x.size), flat(x), flat(y), flat(at), geometry)

    def max_pool_grad(self, dy: Array, argmax: Array, dx: Array, window: Window) -> None:
        dy, at = channels_last_input("input", dy), channels_last_input("argmax", argmax)
        with channels_last_output("output", dx) as dx:
            _max_grad(parts_for(dx.size), flat(dy), flat(at), flat(dx), _geometry(dx, dy, window))

    def average_pool(self, x: Array, y: Array, window: Window) -> None:
        pool(x, y, window, takes_maximum=False)

    def average_pool_grad(self, dy: Array, dx: Array, window: Window) -> None:
        dy = channels_last_input("input", dy)
        with channels_last_output("output", dx) as dx:
            _average_grad(parts_for(dx.size), flat(dy), flat(dx), _geometry(dx, dy, window))


def pool(x: Array, y: Array, window: Window, takes_maximum: bool) -> None:
    """Keeps no record of where the maxima lie."""
    x = channels_last_input("input", x)
    with channels_last_output("output", y) as y:
        _pool(parts_for(x.size), flat(x), flat(y), takes_maximum, _geometry(x, y, window))


def _geometry(x: Array, y: Array, window: Window) -> Geometry:
    down, across = zip(x.shape[2:], y.shape[2:], *window, strict=True)
    return len(x), x.shape[1], down, across


@inlined
def _span(axis: Axis, index: int) -> tuple[int, int, int]:
    """A window's start and end inside the input, and its length for averaging."""
    size, _, kernel, stride, pad, _ = axis
    start = index * stride - pad
    end = min(start + kernel, size + pad)
    return max(start, 0), min(end, size), end - start


@inlined
def _reduce(zero: Any, x: Array, at: int, lanes: int, area: Any, takes_maximum: bool) -> Any:
    """Over the window whose corner is at `at`, for as many channels as `zero` holds."""
    rows, row_step, columns, step, size = area
    result = zero + (LOWEST if takes_maximum else 0)
    for row in range(rows):
        for column in range(columns):
            value = load_like(x, at + row * row_step + column * step, lanes, zero)
            result = (
                where_greater(value, result, value, result) if takes_maximum else result + value
            )
    return result if takes_maximum else result / size


@parallel
def _pool(part: Part, x: Array, y: Array, takes_maximum: bool, geometry: Geometry) -> None:
    keep_loops_rolled()
    images, channels, down, across = geometry
    row_step, wide = across[0] * channels, 4 * LANES
    for out_row in range(*share(images * down[1], part)):
        top, bottom, height = _span(down, out_row % down[1])
        for out_column in range(across[1]):
            left, right, width = _span(across, out_column)
            at = (out_row // down[1] * down[0] + top) * row_step + left * channels
            area = bottom - top, row_step, right - left, channels, height * width
            out, rest = (out_row * across[1] + out_column) * channels, channels // wide * wide
            for c in range(0, rest, wide):
                store(y, out + c, wide, _reduce(zeros(4), x, at + c, wide, area, takes_maximum))
            for c in range(rest, channels, LANES):
                lanes = channels - c
                store(y, out + c, lanes, _reduce(zeros(1), x, at + c, lanes, area, takes_maximum))


@parallel
def _find_maxima(part: Part, x: Array, y: Array, argmax: Array, geometry: Geometry) -> None:
    images, channels, down, across = geometry
    for out_row in range(*share(images * down[1], part)):
        image = out_row // down[1] * down[0] * across[0] * channels
        top, bottom, _ = _span(down, out_row % down[1])
        for out_column in range(across[1]):
            left, right, _ = _span(across, out_column)
            out = (out_row * across[1] + out_column) * channels
            for c in range(0, channels, LANES):
                best, best_place = zeros(1) + LOWEST, int_bits(-1)
                for row in range(top, bottom):
                    for place in range(row * across[0] + left, row * across[0] + right):
                        value = load(x, image + place * channels + c, channels - c)
                        best_place = where_greater(value, best, int_bits(place), best_place)
                        best = where_greater(value, best, value, best)
                store(y, out + c, channels - c, best)
                store(argmax, out + c, channels - c, best_place)


@parallel
def _max_grad(part: Part, dy: Array, argmax: Array, dx: Array, geometry: Geometry) -> None:
    keep_loops_rolled()
    images, channels, down, across = geometry
    size, out_size = down[0] * across[0] * channels, down[1] * across[1] * channels
    for image in range(*share(images, part)):
        clear(dx, image * size, (image + 1) * size)
        for out in range(image * out_size, (image + 1) * out_size, channels):
            for c in range(channels):
                place = peek(argmax, out, c)
                if 0 <= place < down[0] * across[0]:
                    dx[np.uint64(image * size + place * channels + c)] += peek(dy, out, c)


@parallel
def _average_grad(part: Part, dy: Array, dx: Array, geometry: Geometry) -> None:
    keep_loops_rolled()
    images, channels, down, across = geometry
    size = down[0] * across[0] * channels
    for image in range(*share(images, part)):
        clear(dx, image * size, (image + 1) * size)
        for out_row in range(down[1]):
            top, bottom, height = _span(down, out_row)
            for out_column in range(across[1]):
                left, right, width = _span(across, out_column)
                out = ((image * down[1] + out_row) * across[1] + out_column) * channels
                for c in range(0, channels, LANES):
                    portion = load(dy, out + c, channels - c) / (height * width)
                    for row in range(top, bottom):
                        for place in range(row * across[0] + left, row * across[0] + right):
                            at = image * size + place * channels + c
                            store(dx, at, channels - c, load(dx, at, channels - c) + portion)
