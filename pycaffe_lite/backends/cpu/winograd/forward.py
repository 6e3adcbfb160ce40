"""Convolution by Winograd's method. A thread takes a block of tiles from input to output."""

from math import prod
from typing import Any

import numpy as np

from pycaffe_lite.backends.arrays import Array, aligned_zeros
from pycaffe_lite.backends.cpu import packed
from pycaffe_lite.backends.cpu.contraction import Contraction, Scattered, planned
from pycaffe_lite.backends.cpu.finishing import Finish, store_finished
from pycaffe_lite.backends.cpu.jit import helper
from pycaffe_lite.backends.cpu.loops import offsets, pitch_of
from pycaffe_lite.backends.cpu.simd import LANES
from pycaffe_lite.backends.cpu.team import Part, parallel, parts_for, share
from pycaffe_lite.backends.cpu.tiles import TILE_ROWS, multiply_panel
from pycaffe_lite.backends.cpu.winograd import transforms
from pycaffe_lite.backends.cpu.winograd.tiling import (
    outputs_across,
    plane_size,
    tile_counts,
    tiled,
    whole_vectors,
)
from pycaffe_lite.backends.cpu.winograd.transforms import POINTS, SIDE, STAGE_SIZE
from pycaffe_lite.backends.cpu.workspace import scratch, spanned
from pycaffe_lite.backends.window import Window

_BLOCK = 4 * TILE_ROWS


def pack(w: Array, groups: int) -> Array:
    """Panels as in `packed`, with the 36 points in place of the taps."""
    by_tap = packed.pack(w, groups)
    points = aligned_zeros(by_tap.size // by_tap.shape[2] * POINTS, np.float32)
    return to_points(by_tap, transforms.kernel_transform(w.shape[2]), points)


def to_points(by_tap: Array, transform: Array, points: Array) -> Array:
    groups, tiles, taps, channels, pitch = by_tap.shape
    _points_plan(groups * tiles, taps, channels * pitch).run(transform, by_tap, points)
    return points.reshape(groups, tiles, POINTS, channels, pitch)


@planned
def _points_plan(tiles: int, taps: int, size: int) -> Contraction:
    return Contraction(
        Scattered([(tiles, 0)], [(POINTS, taps)], [(taps, 1)]),
        Scattered([(tiles, taps * size)], [(taps, size)], [(size, 1)]),
        Scattered([(tiles, POINTS * size)], [(POINTS, size)], [(size, 1)]),
        split="stack",
    )


def convolve(x: Array, panels: Array, y: Array, window: Window, finish: Finish) -> None:
    """y is channels-last."""
    groups, columns, _, channels, pitch = panels.shape
    outputs, counts = outputs_across(window), tile_counts(window, y.shape[2:])
    source = tiled(x, SIDE, outputs, window.pad, counts)
    tiles = len(y) * prod(counts)
    parts = parts_for(tiles * panels.size, packed.LEAST_MULTIPLY_ADDS)
    by_columns = tiles < parts * _BLOCK and columns >= parts
    row = whole_vectors(channels)
    planes = plane_size(_BLOCK * row), plane_size(_BLOCK * pitch)
    room = scratch("product", parts * (POINTS * sum(planes) + STAGE_SIZE)).reshape(parts, -1)
    tables = offsets([(_BLOCK, row)]), offsets([(channels, 1)]), offsets([(_BLOCK, pitch)])
    result = spanned(y), (*y.shape[2:], pitch_of(y), y.shape[1] // groups, outputs), finish
    panels = panels.reshape(groups, columns, POINTS, -1)
    _convolve(parts, tuple(source), panels, result, by_columns, room, planes, tables)


@parallel
def _convolve(
    part: Part,
    source: Any,
    panels: Array,
    result: Any,
    by_columns: bool,
    room: Array,
    planes: tuple[int, int],
    tables: Any,
) -> None:
    (x, corners, steps), (in_plane, out_plane), (in_rows, depth, out_rows) = source, planes, tables
    stage, inputs = room[part[0]], room[part[0], STAGE_SIZE:]
    products, nothing = inputs[POINTS * in_plane :], stage[:0]
    channels, pitch, filters = len(depth), out_rows[1], result[1][3]
    first, end = share(-(-len(corners) // TILE_ROWS), (0, 1) if by_columns else part)
    blocks = -(-(end - first) * TILE_ROWS // _BLOCK)
    for block in range(blocks):
        start, stop = share(end - first, (block, blocks))
        tile = (first + start) * TILE_ROWS
        count = min((stop - start) * TILE_ROWS, len(corners) - tile)
        for group in range(len(panels)):
            for i in range(count):
                corner, points = x[corners[tile + i] + group * channels :], inputs[in_rows[i] :]
                transforms.spread_inputs(corner, steps, channels, points, in_plane, stage)
            for column in range(*share(panels.shape[1], part if by_columns else (0, 1))):
                width = min(pitch, filters - column * pitch)
                padded = -(-width // LANES) * LANES
                for point in range(POINTS):
                    left = inputs[point * in_plane :], in_rows[:count], depth
                    sums = products[point * out_plane :], out_rows[:count], 0, padded
                    target = (*sums, nothing, False, (nothing, nothing))
                    multiply_panel(left, panels[group, column, point], pitch, target)
                channel = group * filters + column * pitch
                for i in range(count):
                    own = products[out_rows[i] :]
                    _store_tile(own, out_plane, stage, result, tile + i, channel, width)


@helper
def _store_tile(
    products: Array, plane: int, stage: Array, result: Any, tile: int, channel: int, width: int
) -> None:
    y, (height, length, step, _, outputs), finish = result
    down, across = -(-height // outputs), -(-length // outputs)
    image, top, left = (
        tile // (down * across),
        tile // across % down * outputs,
        tile % across * outputs,
    )
    columns = min(outputs, length - left)
    for c in range(0, width, LANES):
        transforms.gather_down(products, c, plane, stage, outputs)
        for row in range(min(outputs, height - top)):
            value0, value1, value2, value3 = transforms.gather_across(stage, row, outputs)
            start = ((image * height + top + row) * length + left) * step + channel + c
            for j in range(columns):
                store_finished(y, start + j * step, width - c, value0, finish, channel + c)
                value0, value1, value2 = value1, value2, value3
