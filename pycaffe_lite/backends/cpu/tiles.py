"""The kernel that carries out a `Contraction`, one tile of the result at a time."""

from typing import Any

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.finishing import finished
from pycaffe_lite.backends.cpu.jit import helper, inlined, keep_loops_rolled
from pycaffe_lite.backends.cpu.simd import (
    LANES,
    REGISTERS,
    load,
    load_like,
    multiply_add,
    peek,
    prefetch,
    store,
    zeros,
)
from pycaffe_lite.backends.cpu.team import Part, parallel
from pycaffe_lite.backends.cpu.transposing import transpose

# A tile of the result stays in registers, beside one row of b and one element of a.
TILE_ROWS = 6
_HAS_NARROW_TILES = REGISTERS < 32
TILE_COLUMNS = (2 if _HAS_NARROW_TILES else 4) * LANES
# A panel is the block of b that a column of tiles shares. It is copied so as to stay in cache.
PANEL_DEPTH = 256
PANEL_SIZE = PANEL_DEPTH * TILE_COLUMNS + 16  # The excess spreads panels over the cache's sets.
# Where b's rows are contiguous, several panels are copied at once, so that the reads are long.
PANELS_AT_ONCE = 128 // TILE_COLUMNS
LEAST_MULTIPLY_ADDS = 100_000
"""For each thread."""
# What is adjacent in b, and so can be copied a register at a time.
ROWS, COLUMNS, ITEMS = range(3)


@inlined
def _store_row(
    c: Array, at: int, width: int, add: bool, finish: Any, column: int, sums: Any
) -> None:
    if add:
        sums += load_like(c, at, width, sums)
    store(c, at, width, finished(sums, finish, column, at, width) if len(finish[0]) else sums)


@helper
def _multiply_panel(zero: Any, left: Any, panel: Array, pitch: int, result: Any) -> None:
    """Six rows of a at a time. `zero` has the panel's width."""
    a, a_rows, a_depth = left
    c, c_rows, column, width, bias, add, finish = result
    start = load_like(bias, column, width, zero) if len(bias) else zero
    last = len(a_rows) - 1
    for row in range(0, len(a_rows), TILE_ROWS):
        # A ragged tile computes its last row again, and stores it once.
        at0 = peek(a_rows, 0, row)
        at1 = peek(a_rows, 0, min(row + 1, last))
        at2 = peek(a_rows, 0, min(row + 2, last))
        at3 = peek(a_rows, 0, min(row + 3, last))
        at4 = peek(a_rows, 0, min(row + 4, last))
        at5 = peek(a_rows, 0, min(row + 5, last))
        sums0 = sums1 = sums2 = sums3 = sums4 = sums5 = start
        for k in range(len(a_depth)):
            b, step = load_like(panel, k * pitch, TILE_COLUMNS, zero), peek(a_depth, 0, k)
            sums0 = multiply_add(peek(a, at0, step), b, sums0)
            sums1 = multiply_add(peek(a, at1, step), b, sums1)
            sums2 = multiply_add(peek(a, at2, step), b, sums2)
            sums3 = multiply_add(peek(a, at3, step), b, sums3)
            sums4 = multiply_add(peek(a, at4, step), b, sums4)
            sums5 = multiply_add(peek(a, at5, step), b, sums5)
        for i in range(row, min(row + TILE_ROWS, last + 1)):
            _store_row(c, peek(c_rows, i, 0) + column, width, add, finish, column, sums0)
            sums0, sums1, sums2, sums3, sums4 = sums1, sums2, sums3, sums4, sums5


@helper
def multiply_panel(left: Any, panel: Array, pitch: int, result: Any) -> None:
    """Multiplies rows of a by one panel, into `width` columns of c from `column` on.

    `left` is (a, a_rows, a_depth), and `result` is (c, c_rows, column, width, bias, add, finish).
    """
    keep_loops_rolled()
    width = result[3]
    if width <= LANES:
        _multiply_panel(zeros(1), left, panel, pitch, result)
    elif _HAS_NARROW_TILES or width <= 2 * LANES:
        _multiply_panel(zeros(2), left, panel, pitch, result)
    elif width <= 3 * LANES:
        _multiply_panel(zeros(3), left, panel, pitch, result)
    else:
        _multiply_panel(zeros(4), left, panel, pitch, result)


@helper
def _pack_rows(b: Array, rows: Array, width: int, panels: Array, slots: Array) -> None:
    """Copies row k of a block of b to `slots[k]` in each panel, and pads it with zeros."""
    for k in range(len(rows)):
        row, slot, coming = (
            peek(rows, 0, k),
            peek(slots, 0, k),
            peek(rows, 0, min(k + 4, len(rows) - 1)),
        )
        for j in range(0, width, LANES):
            prefetch(b, coming + j)
            at = j // TILE_COLUMNS * PANEL_SIZE + slot + j % TILE_COLUMNS
            store(panels, at, LANES, load(b, row + j, width - j))


@helper
def _gather(
    b: Array, rows: Array, columns: Array, packing: int, panel: Array, slots: Array
) -> None:
    """`_pack_rows` for one panel, whose columns are not adjacent in b."""
    keep_loops_rolled()
    width = len(columns)
    if width % LANES:
        for k in range(len(rows)):
            store(panel, slots[k] + width - width % LANES, LANES, zeros(1))
    if packing == COLUMNS:
        transpose(b[rows[0] :], columns, panel, slots[: len(rows)], np.bool_(False))
        return
    for k in range(len(rows)):
        row, slot = rows[k], slots[k]
        for j in range(width):
            panel[np.uint64(slot + j)] = peek(b, row, peek(columns, 0, j))


@parallel
def contract(
    part: Part, a: Array, b: Array, c: Array, bias: Array, add: bool, panels: Array, plan: Any
) -> None:
    keep_loops_rolled()
    shares, tables, (slots, panel_depth, pitch, packing) = plan
    starts, a_rows, a_depth, b_depth, b_columns, c_rows = tables
    own, room = shares[part[0]], panels[part[0] * PANELS_AT_ONCE * PANEL_SIZE :]
    a_rows, c_rows = a_rows[own[0] : own[1]], c_rows[own[0] : own[1]]
    first_column, end_column, first_k, end_k, c_start = own[2], own[3], own[4], own[5], own[6]
    span, unfinished = (PANELS_AT_ONCE if packing == ROWS else 1) * TILE_COLUMNS, (a[:0], a[:0])
    for matrix in range(len(starts)):
        this_a, this_b = a[starts[matrix, 0] :], b[starts[matrix, 1] :]
        this_c = c[c_start + starts[matrix, 2] :]
        for k in range(first_k, end_k, panel_depth):
            depth, adds = slice(k, min(k + panel_depth, end_k)), add or k > first_k
            these_slots = slots[depth] if len(slots) > panel_depth else slots
            this_bias = bias[matrix * len(b_columns) :] if k == 0 else bias[:0]
            for first in range(first_column, end_column, span):
                end = min(first + span, end_column)
                if packing == ROWS:
                    _pack_rows(
                        this_b[b_columns[first] :], b_depth[depth], end - first, room, these_slots
                    )
                else:
                    _gather(
                        this_b, b_depth[depth], b_columns[first:end], packing, room, these_slots
                    )
                for column in range(first, end, TILE_COLUMNS):
                    panel, width = (
                        room[(column - first) // TILE_COLUMNS * PANEL_SIZE :],
                        min(TILE_COLUMNS, end - column),
                    )
                    result = this_c, c_rows, column, width, this_bias, adds, unfinished
                    multiply_panel((this_a, a_rows, a_depth[depth]), panel, pitch, result)
