"""Pooling on channels-last arrays. Each thread owns whole images; channels go across lanes."""

import numpy as np

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.backends.cpu.copying import channels_last_input, channels_last_output, clear
from pycaffe_lite.backends.cpu.jit import inlined
from pycaffe_lite.backends.cpu.simd import LANES, int_bits, load, peek, store, where_greater, zeros
from pycaffe_lite.backends.cpu.team import parallel, parts_for, share
from pycaffe_lite.backends.cpu.workspace import flat
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.reference.pooling import LOWEST
from pycaffe_lite.backends.window import Window

# (input size, output size, kernel, stride, pad) along one axis.
Axis = tuple[int, int, int, int, int]


class TunedPooling(Backend):
    def max_pool(self, x: Array, y: Array, argmax: Array, window: Window) -> None:
        x = channels_last_input("input", x)
        with channels_last_output("output", y) as y, channels_last_output("argmax", argmax) as at:
            _max(
                parts_for(x.size), flat(x), flat(y), flat(at), *_geometry(x.shape, y.shape, window)
            )

    def max_pool_grad(self, dy: Array, argmax: Array, dx: Array, window: Window) -> None:
        dy, at = channels_last_input("input", dy), channels_last_input("argmax", argmax)
        with channels_last_output("output", dx) as dx:
            geometry = _geometry(dx.shape, dy.shape, window)
            _max_grad(parts_for(dx.size), flat(dy), flat(at), flat(dx), *geometry)

    def average_pool(self, x: Array, y: Array, window: Window) -> None:
        x = channels_last_input("input", x)
        with channels_last_output("output", y) as y:
            _average(parts_for(x.size), flat(x), flat(y), *_geometry(x.shape, y.shape, window))

    def average_pool_grad(self, dy: Array, dx: Array, window: Window) -> None:
        dy = channels_last_input("input", dy)
        with channels_last_output("output", dx) as dx:
            _average_grad(
                parts_for(dx.size), flat(dy), flat(dx), *_geometry(dx.shape, dy.shape, window)
            )


def _geometry(shape: Shape, out_shape: Shape, window: Window) -> tuple[object, ...]:
    axes = zip(shape[2:], out_shape[2:], window.kernel, window.stride, window.pad, strict=True)
    return (*shape[:2], *axes)


@inlined
def _span(axis: Axis, index: int) -> tuple[int, int, int]:
    """A window's start and end inside the input, and its length for averaging."""
    size, _, kernel, stride, pad = axis
    start = index * stride - pad
    end = min(start + kernel, size + pad)
    return max(start, 0), min(end, size), end - start


@parallel
def _max(
    part: int,
    parts: int,
    x: Array,
    y: Array,
    argmax: Array,
    images: int,
    channels: int,
    down: Axis,
    across: Axis,
) -> None:
    for out_row in range(*share(images * down[1], part, parts)):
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
def _max_grad(
    part: int,
    parts: int,
    dy: Array,
    argmax: Array,
    dx: Array,
    images: int,
    channels: int,
    down: Axis,
    across: Axis,
) -> None:
    size, out_size = down[0] * across[0] * channels, down[1] * across[1] * channels
    for image in range(*share(images, part, parts)):
        clear(dx, image * size, (image + 1) * size)
        for out in range(image * out_size, (image + 1) * out_size, channels):
            for c in range(channels):
                place = peek(argmax, out, c)
                if 0 <= place < down[0] * across[0]:
                    dx[np.uint64(image * size + place * channels + c)] += peek(dy, out, c)


@parallel
def _average(
    part: int, parts: int, x: Array, y: Array, images: int, channels: int, down: Axis, across: Axis
) -> None:
    for out_row in range(*share(images * down[1], part, parts)):
        image = out_row // down[1] * down[0] * across[0] * channels
        top, bottom, height = _span(down, out_row % down[1])
        for out_column in range(across[1]):
            left, right, width = _span(across, out_column)
            out = (out_row * across[1] + out_column) * channels
            for c in range(0, channels, LANES):
                total = zeros(1)
                for row in range(top, bottom):
                    for place in range(row * across[0] + left, row * across[0] + right):
                        total += load(x, image + place * channels + c, channels - c)
                store(y, out + c, channels - c, total / (height * width))


@parallel
def _average_grad(
    part: int,
    parts: int,
    dy: Array,
    dx: Array,
    images: int,
    channels: int,
    down: Axis,
    across: Axis,
) -> None:
    size = down[0] * across[0] * channels
    for image in range(*share(images, part, parts)):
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
