"""Convolution by Winograd's method. A thread takes a block of tiles from input to output."""

from math import prod
from typing import Any

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.finishing import Finish, store_finished
from pycaffe_lite.backends.cpu.jit import helper, keep_loops_rolled
from pycaffe_lite.backends.cpu.loops import offsets, pitch_of
from pycaffe_lite.backends.cpu.simd import LANES, whole_vectors
from pycaffe_lite.backends.cpu.team import Part, parallel, parts_for, share
from pycaffe_lite.backends.cpu.tiles import LEAST_MULTIPLY_ADDS, TILE_ROWS, multiply_panel
from pycaffe_lite.backends.cpu.winograd import transforms, weights
from pycaffe_lite.backends.cpu.winograd.tiling import (
    outputs_across,
    plane_size,
    tile_counts,
    tiled,
)
from pycaffe_lite.backends.cpu.winograd.transforms import POINTS, SIDE, STAGE_SIZE
from pycaffe_lite.backends.cpu.workspace import scratch, spanned
from pycaffe_lite.backends.window import Window

_BLOCK = 4 * TILE_ROWS
_WEIGHTS_KEPT = 1 << 18


def convolve(
    x: Array, panels: Array, y: Array, window: Window, finish: Finish, is_reversed: bool = False
) -> None:
    """As `packed.convolve`. If `is_reversed`, the taps count back from the last."""
    groups, columns, _, channels, pitch = panels.shape
    outputs, counts = outputs_across(window), tile_counts(window, y.shape[2:])
    source = tiled(x, SIDE, outputs, window.pad, counts)
    tiles = len(y) * prod(counts)
    parts = parts_for(tiles * panels.size, LEAST_MULTIPLY_ADDS)
    # Small weights are transformed once. Others are so for each block, which is then larger.
    rows_kept = groups * columns * SIDE
    if tiles <= parts * _BLOCK or rows_kept * SIDE * channels * pitch > _WEIGHTS_KEPT:
        rows_kept = 1
    block, row = _BLOCK * (2 if rows_kept == 1 else 1), whole_vectors(channels)
    by_columns = tiles < parts * block and columns >= parts
    planes = plane_size(block * row), plane_size(block * pitch), plane_size(channels * pitch)
    size = STAGE_SIZE + POINTS * (planes[0] + planes[1]) + rows_kept * SIDE * planes[2]
    room = scratch("product", parts * size).reshape(parts, -1)
    tables = offsets([(block, row)]), offsets([(channels, 1)]), offsets([(block, pitch)])
    result = spanned(y), (*y.shape[2:], pitch_of(y), y.shape[1] // groups, outputs), finish
    factors = weights.tap_factors(window.kernel[0])
    kernel = panels.reshape(groups, columns, -1), is_reversed, factors, rows_kept
    _convolve(parts, tuple(source), kernel, result, by_columns, room, planes, tables)


@parallel
def _convolve(
    part: Part,
    source: Any,
    kernel: Any,
    result: Any,
    by_columns: bool,
    room: Array,
    planes: tuple[int, int, int],
    tables: Any,
) -> None:
    keep_loops_rolled()
    (x, corners, steps), (panels, is_reversed, factors, rows_kept) = source, kernel
    (x_plane, y_plane, w_plane), (x_rows, depth, y_rows) = planes, tables
    stage, x_points = room[part[0]], room[part[0], STAGE_SIZE:]
    products, nothing = x_points[POINTS * x_plane :], stage[:0]
    channels, pitch, filters, columns = len(depth), y_rows[1], result[1][3], panels.shape[1]
    first, end = share(-(-len(corners) // TILE_ROWS), (0, 1) if by_columns else part)
    blocks = -(-(end - first) * TILE_ROWS // len(x_rows))
    for block in range(blocks):
        start, stop = share(end - first, (block, blocks))
        tile = (first + start) * TILE_ROWS
        count = min((stop - start) * TILE_ROWS, len(corners) - tile)
        for group in range(len(panels)):
            for i in range(count):
                corner, points = x[corners[tile + i] + group * channels :], x_points[x_rows[i] :]
                transforms.spread_inputs(corner, steps, channels, points, x_plane, stage)
            for column in range(*share(columns, part if by_columns else (0, 1))):
                width = min(pitch, filters - column * pitch)
                for row in range(SIDE):
                    slot = ((group * columns + column) * SIDE + row) % rows_kept
                    w_points = products[POINTS * y_plane + slot * SIDE * w_plane :]
                    if block == 0 or rows_kept == 1:
                        taps = panels[group, column]
                        weights.to_points(taps, is_reversed, factors[row], w_points, w_plane)
                    for point in range(row * SIDE, (row + 1) * SIDE):
                        left = x_points[point * x_plane :], x_rows[:count], depth
                        into = products[point * y_plane :], y_rows[:count], 0, whole_vectors(width)
                        target = (*into, nothing, False, (nothing, nothing))
                        multiply_panel(left, w_points[point % SIDE * w_plane :], pitch, target)
                channel = group * filters + column * pitch
                for i in range(count):
                    _store_tile(
                        products[y_rows[i] :], y_plane, stage, result, tile + i, channel, width
                    )


@helper
def _store_tile(
    products: Array, plane: int, stage: Array, result: Any, tile: int, channel: int, width: int
) -> None:
    keep_loops_rolled()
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
