"""Plain matrix products, as plans for the contraction kernel."""

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.contraction import Contraction, Scattered, planned
from pycaffe_lite.backends.cpu.copying import copy
from pycaffe_lite.backends.cpu.loops import Layout, layout, loops
from pycaffe_lite.backends.cpu.workspace import scratch
from pycaffe_lite.backends.reference import Backend


class TunedProducts(Backend):
    def gemm(self, a: Array, b: Array, out: Array, *, add: bool = False) -> None:
        fits = a.shape[1] == len(b) and out.shape == (len(a), b.shape[1])
        if not (fits and a.size and b.size and a.flags.forc and b.flags.forc and out.flags.forc):
            super().gemm(a, b, out, add=add)
            return
        if not out.flags.c_contiguous:
            a, b, out = b.T, a.T, out.T
        if b.flags.c_contiguous or len(a) >= b.shape[1]:
            _plan(layout(a), layout(b)).run(a, b, out, add=add)
            return
        # The right-hand matrix gets transposed on its way to the kernel: let that be the smaller.
        transposed = scratch("product", out.size).reshape(out.T.shape)
        _plan(layout(b.T), layout(a.T)).run(b.T, a.T, transposed)
        copy(transposed.T, out, add=add)


@planned
def _plan(a: Layout, b: Layout) -> Contraction:
    (rows, a_depth), (b_depth, columns) = loops(a), loops(b)
    return Contraction(
        Scattered([], [rows], [a_depth]),
        Scattered([], [b_depth], [columns]),
        Scattered([], [(rows[0], columns[0])], [(columns[0], 1)]),
    )
