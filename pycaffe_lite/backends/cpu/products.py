"""Plain matrix products, as plans for the contraction kernel."""

from functools import partial

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu import packed
from pycaffe_lite.backends.cpu.contraction import Contraction, Scattered, planned
from pycaffe_lite.backends.cpu.copying import copy
from pycaffe_lite.backends.cpu.loops import Layout, layout, loops
from pycaffe_lite.backends.cpu.tiles import PANEL_DEPTH
from pycaffe_lite.backends.cpu.workspace import ABSENT, scratch
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.reference.products import Multiplier

_WORTH_A_COPY = 128


class TunedProducts(Backend):
    def gemm(self, a: Array, b: Array, out: Array, *, add: bool = False) -> None:
        fits = a.shape[1] == len(b) and out.shape == (len(a), b.shape[1])
        if not (fits and a.size and b.size and a.flags.forc and b.flags.forc and out.flags.forc):
            super().gemm(a, b, out, add=add)
            return
        if not out.flags.c_contiguous:
            a, b, out = b.T, a.T, out.T
        if b.flags.c_contiguous and not a.flags.c_contiguous and min(b.shape) >= _WORTH_A_COPY:
            _multiply_by_slabs(a, b, out, add)
        elif b.flags.c_contiguous or len(a) >= b.shape[1]:
            _plan(layout(a), layout(b)).run(a, b, out, add=add)
        else:  # The right-hand matrix gets transposed on its way in: let that be the smaller.
            transposed = scratch("product", out.size).reshape(out.T.shape)
            _plan(layout(b.T), layout(a.T)).run(b.T, a.T, transposed)
            copy(transposed.T, out, add=add)

    def multiplier(self, b: Array) -> Multiplier:
        panels = packed.pack_groups(b.T[None, :, :, None], partial(scratch, "multiplier"))
        return lambda a, out, add: packed.multiply(a, panels, out, (ABSENT, ABSENT), add)


def _multiply_by_slabs(a: Array, b: Array, out: Array, add: bool) -> None:
    """Read where it lies, a transposed a would crowd into a few of the cache's sets."""
    for k in range(0, len(b), PANEL_DEPTH):
        columns, rows = a[:, k : k + PANEL_DEPTH], b[k : k + PANEL_DEPTH]
        copy(columns, slab := scratch("product", columns.size).reshape(columns.shape))
        _plan(layout(slab), layout(rows)).run(slab, rows, out, add=add or k > 0)


@planned
def _plan(a: Layout, b: Layout) -> Contraction:
    (rows, a_depth), (b_depth, columns) = loops(a), loops(b)
    return Contraction(
        Scattered([], [rows], [a_depth]),
        Scattered([], [b_depth], [columns]),
        Scattered([], [(rows[0], columns[0])], [(columns[0], 1)]),
    )
