"""The kernel that carries out a `Contraction`, one tile of the result at a time."""

from typing import Any

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.jit import helper, inlined
from pycaffe_lite.backends.cpu.simd import (
    LANES,
    REGISTERS,
    load,
    load_like,
    multiply_add,
    peek,
    store,
    zeros,
)
from pycaffe_lite.backends.cpu.team import Part, parallel
from pycaffe_lite.backends.cpu.transposing import transpose

# A tile of the result stays in registers, beside one row of b and one element of a.
TILE_ROWS = 6
TILE_COLUMNS = (4 if REGISTERS == 32 else 2) * LANES
# A panel is the block of b that a column of tiles shares. It is copied so as to stay in cache.
PANEL_DEPTH = 256
PANEL_SIZE = PANEL_DEPTH * TILE_COLUMNS
# What is adjacent in b, and so can be copied a register at a time.
ROWS, COLUMNS, ITEMS = range(3)


@inlined
def _finish_row(c: Array, at: int, width: int, add: bool, sums: Any) -> None:
    store(c, at, width, sums + load_like(c, at, width, sums) if add else sums)


@helper
def _multiply_panel(zero: Any, operands: tuple[Any, ...]) -> None:
    """Multiplies rows of a by one panel, six at a time. `zero` has the panel's width."""
    a, a_rows, a_depth, panel, pitch, c, c_rows, width, bias, add = operands
    start = load_like(bias, 0, width, zero) if len(bias) else zero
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
        _finish_row(c, peek(c_rows, row, 0), width, add, sums0)
        if row + 1 <= last:
            _finish_row(c, peek(c_rows, row, 1), width, add, sums1)
        if row + 2 <= last:
            _finish_row(c, peek(c_rows, row, 2), width, add, sums2)
        if row + 3 <= last:
            _finish_row(c, peek(c_rows, row, 3), width, add, sums3)
        if row + 4 <= last:
            _finish_row(c, peek(c_rows, row, 4), width, add, sums4)
        if row + 5 <= last:
            _finish_row(c, peek(c_rows, row, 5), width, add, sums5)


@helper
def _pack(b: Array, rows: Array, columns: Array, packing: int, panel: Array, slots: Array) -> None:
    """Copies row k of a block of b to `slots[k]` in the panel, and pads it with zeros."""
    width = len(columns)
    if packing == ROWS:
        for k in range(len(rows)):
            for j in range(0, width, LANES):
                store(panel, slots[k] + j, LANES, load(b, rows[k] + columns[0] + j, width - j))
        return
    if width % LANES:
        for k in range(len(rows)):
            store(panel, slots[k] + width - width % LANES, LANES, zeros(1))
    if packing == COLUMNS:
        transpose(b[rows[0] :], columns, panel, slots[: len(rows)], False)
        return
    for k in range(len(rows)):
        row, slot = rows[k], slots[k]
        for j in range(width):
            panel[np.uint64(slot + j)] = peek(b, row, peek(columns, 0, j))


@parallel
def contract(
    part: Part, a: Array, b: Array, c: Array, bias: Array, add: bool, panels: Array, plan: Any
) -> None:
    shares, tables, (slots, panel_depth, pitch, packing) = plan
    starts, a_rows, a_depth, b_depth, b_columns, c_rows = tables
    own, panel = shares[part[0]], panels[part[0] * PANEL_SIZE :]
    rows, first_column, end_column = slice(own[0], own[1]), own[2], own[3]
    first_k, end_k, c_start = own[4], own[5], own[6]
    for matrix in range(len(starts)):
        this_a, this_b = a[starts[matrix, 0] :], b[starts[matrix, 1] :]
        for k in range(first_k, end_k, panel_depth):
            depth = slice(k, min(k + panel_depth, end_k))
            these_slots = slots[depth] if len(slots) > panel_depth else slots
            for column in range(first_column, end_column, TILE_COLUMNS):
                width = min(TILE_COLUMNS, end_column - column)
                registers = -(-width // LANES)
                columns = b_columns[column : column + width]
                _pack(this_b, b_depth[depth], columns, packing, panel, these_slots)

                this_c = c[c_start + starts[matrix, 2] + column :]
                this_bias = bias[matrix * len(b_columns) + column :] if k == 0 else bias[:0]
                left = (this_a, a_rows[rows], a_depth[depth])
                result = (this_c, c_rows[rows], width, this_bias, add or k > first_k)
                operands = (*left, panel, pitch, *result)
                if registers == 1:
                    _multiply_panel(zeros(1), operands)
                elif registers == 2:
                    _multiply_panel(zeros(2), operands)
                elif registers == 3:
                    _multiply_panel(zeros(3), operands)
                else:
                    _multiply_panel(zeros(4), operands)
