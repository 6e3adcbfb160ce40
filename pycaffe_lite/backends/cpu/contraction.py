"""Plans for multiplying matrices that lie scattered in memory.

Element (i, j) of each matrix is at rows[i] + columns[j]. That describes a transposed matrix as
easily as the overlapping windows of an image, so convolution needs no im2col copy, and stride,
dilation, groups and layout are only different tables.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu import tiles
from pycaffe_lite.backends.cpu.loops import Loops, count, offsets
from pycaffe_lite.backends.cpu.remembering import remembered
from pycaffe_lite.backends.cpu.simd import LANES, whole_vectors
from pycaffe_lite.backends.cpu.team import parts_for
from pycaffe_lite.backends.cpu.workspace import ABSENT, flat, scratch
from pycaffe_lite.backends.threads import get_num_threads

_SMALL_RESULT = 1 << 15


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
        row_block: int = tiles.TILE_ROWS,
    ) -> None:
        sizes = {"rows": count(a.rows), "columns": count(b.columns), "depth": count(a.columns)}
        c_size = count(c.stack) * sizes["rows"] * sizes["columns"]
        if split is None:  # By rows, each thread copies all of b. By columns, it reads all of a.
            wide = sizes["columns"] >= max(sizes["rows"], get_num_threads() * tiles.TILE_COLUMNS)
            split = "columns" if wide else "rows"
        parts = parts_for(c_size * sizes["depth"], tiles.LEAST_MULTIPLY_ADDS)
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
        pitch = min(tiles.TILE_COLUMNS, whole_vectors(sizes["columns"]))
        tables = (starts, offsets(a.rows), a_depth, b_depth, b_columns, offsets(c.rows))
        panel = (slots * pitch, panel_depth, pitch, _packing(b_depth, b_columns))
        self._plan = (np.array(shares, np.int64), tables, panel)

    def run(self, a: Array, b: Array, c: Array, *, add: bool = False, bias: Array = None) -> None:
        """`bias` has one row of starting values for each matrix in the stack."""
        panels = scratch("panels", self.parts * tiles.PANELS_AT_ONCE * tiles.PANEL_SIZE)
        bias = ABSENT if bias is None else bias
        tiles.contract(self.parts, flat(a), flat(b), flat(c), bias, add, panels, self._plan)


def _panel_depth(depth: int, c_size: int, parts: int) -> int:
    """Cuts `depth` into equal panels, the same number for each part."""
    # Each panel is a pass over c. Where those are cheap, a shallow one leaves cache for a.
    deepest = tiles.PANEL_DEPTH // (2 if c_size < min(_SMALL_RESULT, 16 * depth) else 1)
    panels = -(-depth // (deepest * parts)) * parts
    return -(-depth // panels)


def _packing(b_depth: Array, b_columns: Array) -> int:
    if (np.diff(b_columns) == 1).all():
        return tiles.ROWS
    return tiles.COLUMNS if (np.diff(b_depth) == 1).all() else tiles.ITEMS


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
    cached: Callable[..., Contraction] = remembered(lambda threads, *args: plan(*args))
    return lambda *args: cached(get_num_threads(), *args)
