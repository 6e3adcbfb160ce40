"""One matrix-product kernel for matrices that lie scattered in memory.

Element (i, j) of each matrix is at rows[i] + columns[j]. That describes a transposed matrix as
easily as the overlapping windows of an image, so convolution needs no im2col copy, and stride,
dilation, groups and layout are only different tables.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.jit import helper, inlined
from pycaffe_lite.backends.cpu.loops import CACHED_PLANS, Loops, count, offsets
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
from pycaffe_lite.backends.cpu.team import parallel, parts_for
from pycaffe_lite.backends.cpu.transposing import transpose
from pycaffe_lite.backends.cpu.workspace import ABSENT, flat, scratch
from pycaffe_lite.backends.threads import get_num_threads

# A tile of the result stays in registers, beside one row of b and one element of a.
_TILE_ROWS = 6
_TILE_REGISTERS = 4 if REGISTERS == 32 else 2
_TILE_COLUMNS = _TILE_REGISTERS * LANES
# A panel is the block of b that a column of tiles shares. It is copied so as to stay in cache.
_PANEL_DEPTH = 256
_SMALL_RESULT = 1 << 15
_PANEL_SIZE = _PANEL_DEPTH * _TILE_COLUMNS
# What is adjacent in b, and so can be copied a register at a time.
_ROWS, _COLUMNS, _ITEMS = range(3)
_LEAST_MULTIPLY_ADDS = 100_000


class Scattered(NamedTuple):
    """A stack of matrices: the loops over the stack, over rows and over columns."""

    stack: Loops
    rows: Loops
    columns: Loops


class Contraction:
    """A plan for c[s] = a[s] @ b[s] over a stack. c's columns must be adjacent in memory.

    Threads divide the axis that `split` names; rows are divided in multiples of `row_block`.
    When they divide the depth, each has its own c: there are `results` of them, end to end.
    """

    def __init__(
        self,
        a: Scattered,
        b: Scattered,
        c: Scattered,
        split: Literal["rows", "columns", "depth"] | None = None,
        row_block: int = _TILE_ROWS,
    ) -> None:
        sizes = {"rows": count(a.rows), "columns": count(b.columns), "depth": count(a.columns)}
        c_size = count(c.stack) * sizes["rows"] * sizes["columns"]
        if split is None:  # Dividing rows, every thread copies all of b; else, each reads all of a.
            wide = sizes["columns"] >= max(sizes["rows"], get_num_threads() * _TILE_COLUMNS)
            split = "columns" if wide else "rows"
        parts = parts_for(c_size * sizes["depth"], _LEAST_MULTIPLY_ADDS)
        panel_depth = _panel_depth(sizes["depth"], c_size, parts if split == "depth" else 1)

        block = {"rows": row_block, "columns": LANES, "depth": panel_depth}[split]
        blocks = -(-sizes[split] // block)
        self.parts = min(blocks, parts)
        self.results = self.parts if split == "depth" else 1
        cuts = [min(sizes[split], blocks * i // self.parts * block) for i in range(self.parts + 1)]
        shares = []
        for part, span in enumerate(pairwise(cuts)):
            ends = [end for axis in sizes for end in (span if axis == split else (0, sizes[axis]))]
            shares.append([*ends, part * c_size if split == "depth" else 0])

        starts = np.stack([offsets(a.stack), offsets(b.stack), offsets(c.stack)], axis=1)
        a_depth, slots = _in_memory_order(offsets(a.columns), panel_depth)
        b_depth, b_columns = offsets(b.rows), offsets(b.columns)
        packing = _ROWS if _is_run(b_columns) else _COLUMNS if _is_run(b_depth) else _ITEMS
        pitch = min(_TILE_COLUMNS, -(-sizes["columns"] // LANES) * LANES)
        tables = (starts, offsets(a.rows), a_depth, b_depth, b_columns, offsets(c.rows))
        panel = (slots * pitch, panel_depth, pitch, packing)
        self._plan = (np.array(shares, np.int64), *tables, *panel)

    def run(self, a: Array, b: Array, c: Array, *, add: bool = False, bias: Array = None) -> None:
        """`bias` has one row of starting values for each matrix in the stack."""
        panels = scratch("panels", self.parts * _PANEL_SIZE)
        bias = ABSENT if bias is None else bias
        _contract(self.parts, flat(a), flat(b), flat(c), bias, add, panels, *self._plan)


def _panel_depth(depth: int, c_size: int, parts: int) -> int:
    """Cuts `depth` into equal panels, the same number for each part."""
    # Each panel is a pass over c. Where those are cheap, a shallow one leaves cache for a.
    deepest = _PANEL_DEPTH // 2 if c_size < min(_SMALL_RESULT, 16 * depth) else _PANEL_DEPTH
    panels = -(-depth // (deepest * parts)) * parts
    return -(-depth // panels)


def _is_run(table: Array) -> bool:
    return bool((np.diff(table) == 1).all())


def _in_memory_order(a_depth: Array, panel_depth: int) -> tuple[Array, Array]:
    """Sorts each panel's terms by where they lie in a. Also returns where each goes in its panel.

    So both operands are read in their own order, though x has channels innermost and w has taps.
    """
    if (np.diff(a_depth) > 0).all():
        return a_depth, np.arange(panel_depth)
    order = np.lexsort((a_depth, np.arange(len(a_depth)) // panel_depth))
    return a_depth[order], np.argsort(order) % panel_depth


def planned(plan: Callable[..., Contraction]) -> Callable[..., Contraction]:
    """Caches a function's plans, each for the number of threads that it was made for."""
    cached = lru_cache(CACHED_PLANS)(lambda threads, *args: plan(*args))
    return lambda *args: cached(get_num_threads(), *args)


@inlined
def _finish_row(c: Array, at: int, width: int, add: bool, sums: Any) -> None:
    store(c, at, width, sums + load_like(c, at, width, sums) if add else sums)


@helper
def _multiply_panel(zero: Any, operands: tuple[Any, ...]) -> None:
    """Multiplies rows of a by one panel, six at a time. `zero` has the panel's width."""
    a, a_rows, a_depth, panel, pitch, c, c_rows, width, bias, add = operands
    start = load_like(bias, 0, width, zero) if len(bias) else zero
    last = len(a_rows) - 1
    for row in range(0, len(a_rows), _TILE_ROWS):
        # A ragged tile computes its last row again, and stores it once.
        at0 = peek(a_rows, 0, row)
        at1 = peek(a_rows, 0, min(row + 1, last))
        at2 = peek(a_rows, 0, min(row + 2, last))
        at3 = peek(a_rows, 0, min(row + 3, last))
        at4 = peek(a_rows, 0, min(row + 4, last))
        at5 = peek(a_rows, 0, min(row + 5, last))
        sums0 = sums1 = sums2 = sums3 = sums4 = sums5 = start
        for k in range(len(a_depth)):
            b, step = load_like(panel, k * pitch, _TILE_COLUMNS, zero), peek(a_depth, 0, k)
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
    if packing == _ROWS:
        for k in range(len(rows)):
            for j in range(0, width, LANES):
                store(panel, slots[k] + j, LANES, load(b, rows[k] + columns[0] + j, width - j))
        return
    if width % LANES:
        for k in range(len(rows)):
            store(panel, slots[k] + width - width % LANES, LANES, zeros(1))
    if packing == _COLUMNS:
        transpose(b[rows[0] :], columns, panel, slots[: len(rows)], False)
        return
    for k in range(len(rows)):
        row, slot = rows[k], slots[k]
        for j in range(width):
            panel[np.uint64(slot + j)] = peek(b, row, peek(columns, 0, j))


@parallel
def _contract(
    part: int,
    parts: int,
    a: Array,
    b: Array,
    c: Array,
    bias: Array,
    add: bool,
    panels: Array,
    shares: Array,
    starts: Array,
    a_rows: Array,
    a_depth: Array,
    b_depth: Array,
    b_columns: Array,
    c_rows: Array,
    slots: Array,
    panel_depth: int,
    pitch: int,
    packing: int,
) -> None:
    rows = slice(shares[part, 0], shares[part, 1])
    first_column, end_column = shares[part, 2], shares[part, 3]
    first_k, end_k = shares[part, 4], shares[part, 5]
    panel = panels[part * _PANEL_SIZE :]
    for matrix in range(len(starts)):
        this_a, this_b = a[starts[matrix, 0] :], b[starts[matrix, 1] :]
        for k in range(first_k, end_k, panel_depth):
            depth = slice(k, min(k + panel_depth, end_k))
            these_slots = slots[depth] if len(slots) > panel_depth else slots
            for column in range(first_column, end_column, _TILE_COLUMNS):
                width = min(_TILE_COLUMNS, end_column - column)
                registers = -(-width // LANES)
                columns = b_columns[column : column + width]
                _pack(this_b, b_depth[depth], columns, packing, panel, these_slots)

                this_c = c[shares[part, 6] + starts[matrix, 2] + column :]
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
