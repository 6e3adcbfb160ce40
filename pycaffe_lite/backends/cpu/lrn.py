"""LRN as nearly every net has it: across channels, with β = ¾, which takes only square roots."""

from typing import Any

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.copying import clear
from pycaffe_lite.backends.cpu.jit import inlined
from pycaffe_lite.backends.cpu.loops import all_channels_last
from pycaffe_lite.backends.cpu.simd import LANES, load, multiply_add, sqrt, store, zeros
from pycaffe_lite.backends.cpu.team import Part, parallel, parts_for, share
from pycaffe_lite.backends.cpu.workspace import ABSENT, flat, scratch
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.reference.lrn import Neighborhood

_BETA = 0.75
# The terms of this many positions are stored before any is summed. A load that overlaps two fresh
# stores would stall the processor.
_STRIP = 8


class TunedLRN(Backend):
    def lrn(self, x: Array, y: Array, base: Array, near: Neighborhood) -> None:
        if _applies(near, x, y, base):
            _run(x, base, ABSENT, y, near)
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
    _lrn(parts, *map(flat, (x, base, dy, out)), settings)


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
    """Given dy, `out` is dx. Without it, `out` is y, and `base` is filled too."""
    rows, channels, reach, k, weight = settings
    terms, pitch = rows[part[0]], channels + 2 * reach
    clear(terms, 0, len(terms))
    start, end = share(len(x) // channels, part)
    for first in range(start, end, _STRIP):
        for row in range(min(_STRIP, end - first)):
            for c in range(0, channels, LANES):
                at, lanes = (first + row) * channels + c, channels - c
                value = load(x, at, lanes)
                if len(dy):
                    total = load(base, at, lanes)
                    direct = load(dy, at, lanes) * _power(total)
                    store(out, at, lanes, direct)
                    term = direct * value / total
                else:
                    term = value * value
                store(terms, row * pitch + reach + c, lanes, term)
        for row in range(min(_STRIP, end - first)):
            for c in range(0, channels, LANES):
                at, lanes = (first + row) * channels + c, channels - c
                value = load(x, at, lanes)
                near = _sum_neighbors(terms, row * pitch + c, lanes, reach)
                if len(dy):
                    direct = load(out, at, lanes)
                    store(out, at, lanes, multiply_add(near * value, -2 * _BETA * weight, direct))
                else:
                    total = k + weight * near
                    store(base, at, lanes, total)
                    store(out, at, lanes, value * _power(total))
