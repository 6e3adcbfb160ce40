"""LRN as nearly every net has it: across channels, with β = ¾, which takes only square roots."""

from typing import Any

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.copying import clear
from pycaffe_lite.backends.cpu.jit import inlined
from pycaffe_lite.backends.cpu.loops import all_channels_last
from pycaffe_lite.backends.cpu.simd import LANES, load, multiply_add, sqrt, store, zeros
from pycaffe_lite.backends.cpu.team import Part, parallel, parts_for, share
from pycaffe_lite.backends.cpu.workspace import flat, scratch
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.reference.lrn import Neighborhood

_BETA = 0.75
# The terms of this many positions are stored before any is summed. A load that overlaps two fresh
# stores would stall the processor.
_STRIP = 8


class TunedLRN(Backend):
    def lrn(self, x: Array, y: Array, base: Array, near: Neighborhood) -> None:
        if _applies(near, x, y, base):
            _run(x, base, None, y, near)
        else:
            super().lrn(x, y, base, near)

    def lrn_grad(self, x: Array, base: Array, dy: Array, dx: Array, near: Neighborhood) -> None:
        if _applies(near, x, base, dy, dx):
            _run(x, base, dy, dx, near)
        else:
            super().lrn_grad(x, base, dy, dx, near)


def _applies(near: Neighborhood, *arrays: Array) -> bool:
    return near.axes == (1,) and near.beta == _BETA and all_channels_last(*arrays)


def _run(x: Array, base: Array, dy: Array, out: Array, near: Neighborhood) -> None:
    """Each thread gets a strip of rows of terms, with `reach` zeros on both sides of each."""
    parts, channels = parts_for(x.size), x.shape[1]
    reach = min(near.size // 2, channels)
    rows = scratch("sums", parts * _STRIP * (channels + 2 * reach)).reshape(parts, -1)
    settings = rows, channels, reach, float(near.k), float(near.weight)
    _lrn(parts, flat(x), flat(base), None if dy is None else flat(dy), flat(out), settings)


@inlined
def _power(base: Any) -> Any:
    root = 1 / sqrt(base)
    return root * sqrt(root)


@inlined
def _sum_neighbors(terms: Array, first: int, lanes: int, reach: int) -> Any:
    total = zeros(1)
    for at in range(first, first + 2 * reach + 1):
        total += load(terms, at, lanes)
    return total


@parallel
def _lrn(part: Part, x: Array, base: Array, dy: Array, out: Array, settings: Any) -> None:
    """Fills `out` with dx or, if dy is None, with y, and `base` too. Numba compiles each apart."""
    rows, channels, reach, k, weight = settings
    terms, pitch = rows[part[0]], channels + 2 * reach
    clear(terms, 0, len(terms))
    start, end = share(len(x) // channels, part)
    for first in range(start, end, _STRIP):
        for row in range(min(_STRIP, end - first)):
            for c in range(0, channels, LANES):
                at, lanes = (first + row) * channels + c, channels - c
                if dy is not None:
                    total = load(base, at, lanes)
                    direct = load(dy, at, lanes) * _power(total)
                    store(out, at, lanes, direct)
                    term = direct * load(x, at, lanes) / total
                else:
                    term = load(x, at, lanes) * load(x, at, lanes)
                store(terms, row * pitch + reach + c, lanes, term)
        for row in range(min(_STRIP, end - first)):
            for c in range(0, channels, LANES):
                at, lanes = (first + row) * channels + c, channels - c
                near = _sum_neighbors(terms, row * pitch + c, lanes, reach)
                if dy is not None:
                    shared, factor = near * load(x, at, lanes), -2 * _BETA * weight
                    store(out, at, lanes, multiply_add(shared, factor, load(out, at, lanes)))
                else:
                    total = k + weight * near
                    store(base, at, lanes, total)
                    store(out, at, lanes, load(x, at, lanes) * _power(total))
