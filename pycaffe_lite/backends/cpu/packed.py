"""Products with weights that were laid out as panels beforehand, and so need no copying."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any

import numpy as np

from pycaffe_lite.backends.arrays import Array, Shape, aligned_zeros
from pycaffe_lite.backends.cpu.copying import copy_slice, padded_input
from pycaffe_lite.backends.cpu.finishing import Finish
from pycaffe_lite.backends.cpu.jit import keep_loops_rolled
from pycaffe_lite.backends.cpu.loops import activation, layout, offsets, windows
from pycaffe_lite.backends.cpu.recording import plain
from pycaffe_lite.backends.cpu.simd import whole_vectors
from pycaffe_lite.backends.cpu.team import Part, parallel, parts_for, share
from pycaffe_lite.backends.cpu.tiles import (
    LEAST_MULTIPLY_ADDS,
    PANEL_DEPTH,
    TILE_COLUMNS,
    TILE_ROWS,
    multiply_panel,
)
from pycaffe_lite.backends.cpu.workspace import flat, spanned
from pycaffe_lite.backends.window import Window

# This many rows of x and y stay in the second-level cache while all panels pass over them.
_BLOCK_TILES = 24


def pack(w: Array, groups: int) -> Array:
    """From (filters, channels, taps...)."""
    by_group = w.reshape(groups, len(w) // groups, w.shape[1], -1)
    return pack_groups(by_group, lambda count: aligned_zeros(count, np.float32))


def panel_shape(w: Array) -> Shape:
    """For (groups, filters, channels, taps): (groups, tiles, taps, channels, a tile's filters)."""
    groups, filters, channels, taps = w.shape
    pitch = min(TILE_COLUMNS, whole_vectors(filters))
    return groups, -(-filters // pitch), taps, channels, pitch


def pack_groups(w: Array, allocate: Callable[[int], Array]) -> Array:
    panels = allocate(prod(shape := panel_shape(w))).reshape(shape)
    if left := w.shape[1] % shape[-1]:
        plain(panels[:, -1, :, :, left:].fill, 0)
    for as_given, as_panels in _matching_parts(w, panels):
        copy_slice(as_given, as_panels)
    return panels


def unpack(panels: Array, w: Array, *, add: bool = False) -> None:
    """Into (filters, channels, taps...)."""
    w = w.reshape(len(panels), -1, *panels.shape[3:1:-1])
    for as_given, as_panels in _matching_parts(w, panels):
        copy_slice(as_panels, as_given, add=add)


def _matching_parts(w: Array, panels: Array) -> Iterator[tuple[Array, Array]]:
    """The whole tiles, and the ragged one."""
    groups, _, taps, channels, pitch = panels.shape
    whole, left = divmod(w.shape[1], pitch)
    by_tile = w[:, : whole * pitch].reshape(groups, whole, pitch, channels, taps)
    yield by_tile.transpose(0, 1, 4, 3, 2), panels[:, :whole]
    if left:
        yield w[:, -left:].transpose(0, 3, 2, 1), panels[:, -1, :, :, :left]


def multiply(x: Array, panels: Array, y: Array, finish: Finish, add: bool = False) -> None:
    convolve(x, panels, y, Window((), (), (), ()), finish, add)


def convolve(
    x: Array, panels: Array, y: Array, window: Window, finish: Finish, add: bool = False
) -> None:
    """y is channels-last."""
    groups, tiles = panels.shape[:2]
    x = padded_input(x, window, y.shape[2:])
    source, target = windows(layout(x), groups, window, layout(y)), activation(layout(y), groups)
    rows, depth = offsets(source.positions), offsets([*source.taps, *source.channels])
    parts = parts_for(y.size * len(depth), LEAST_MULTIPLY_ADDS)
    # Each thread reads all of the side that is not divided.
    by_columns = (
        tiles >= parts and panels.size > x.size and (tiles % parts == 0 or tiles > 8 * parts)
    )
    left = flat(x), rows, depth, source.groups[0][1]
    result = spanned(y), offsets(target.positions), y.shape[1] // groups, finish, add
    _convolve(parts, left, panels.reshape(groups, tiles, -1), result, by_columns)


@parallel
def _convolve(part: Part, left: Any, panels: Array, result: Any, by_columns: bool) -> None:
    keep_loops_rolled()
    (x, x_rows, x_depth, group_step), (y, y_rows, filters, finish, add) = left, result
    groups, tiles, size = panels.shape
    depth, pitch, unfinished = len(x_depth), size // len(x_depth), (finish[0][:0], finish[1])
    first, end = share(-(-len(x_rows) // TILE_ROWS), (0, 1) if by_columns else part)
    blocks, slabs = -(-(end - first) // _BLOCK_TILES), -(-depth // PANEL_DEPTH)
    for block in range(blocks):
        start, stop = share(end - first, (block, blocks))
        rows = slice((first + start) * TILE_ROWS, (first + stop) * TILE_ROWS)
        for group in range(groups):
            for slab in range(slabs):
                k, end_k = share(depth, (slab, slabs))
                these = x[group * group_step :], x_rows[rows], x_depth[k:end_k]
                ending = finish if end_k == depth else unfinished
                for tile in range(*share(tiles, part if by_columns else (0, 1))):
                    column, width = (
                        group * filters + tile * pitch,
                        min(pitch, filters - tile * pitch),
                    )
                    target = y, y_rows[rows], column, width, unfinished[0], add or k > 0, ending
                    multiply_panel(these, panels[group, tile, k * pitch :], pitch, target)
