"""LRN as nearly every net has it: across channels, with β = ¾, which takes only square roots."""

from typing import Any

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.copying import clear
from pycaffe_lite.backends.cpu.jit import inlined
from pycaffe_lite.backends.cpu.loops import all_channels_last
from pycaffe_lite.backends.cpu.simd import LANES, load, multiply_add, sqrt, store, zeros
from pycaffe_lite.backends.cpu.team import parallel, parts_for, share
from pycaffe_lite.backends.cpu.workspace import flat, scratch
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.reference.lrn import Neighborhood

_BETA = 0.75
# Terms are summed some positions after they are stored, as a load that spans two stores must wait.
_STRIP = 8


class TunedLRN(Backend):
    def lrn(self, x: Array, y: Array, base: Array, near: Neighborhood) -> None:
        if _applies(near, x, y, base):
            _lrn(*_setting(x, near), flat(x), flat(y), flat(base), float(near.k))
        else:
            super().lrn(x, y, base, near)

    def lrn_grad(self, x: Array, base: Array, dy: Array, dx: Array, near: Neighborhood) -> None:
        if _applies(near, x, base, dy, dx):
            _lrn_grad(*_setting(x, near), *map(flat, (x, base, dy, dx)))
        else:
            super().lrn_grad(x, base, dy, dx, near)


def _applies(near: Neighborhood, *arrays: Array) -> bool:
    return near.axes == (1,) and near.beta == _BETA and all_channels_last(*arrays)


def _setting(x: Array, near: Neighborhood) -> tuple[Any, ...]:
    """Each thread gets a strip of rows of terms, with `reach` zeros on both sides of each."""
    parts, channels = parts_for(x.size), x.shape[1]
    reach = min(near.size // 2, channels)
    rows = scratch("sums", parts * _STRIP * (channels + 2 * reach)).reshape(parts, -1)
    return parts, rows, channels, reach, float(near.weight)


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
def _lrn(
    part: int,
    parts: int,
    rows: Array,
    channels: int,
    reach: int,
    weight: float,
    x: Array,
    y: Array,
    base: Array,
    k: float,
) -> None:
    terms, pitch = rows[part], channels + 2 * reach
    clear(terms, 0, len(terms))
    start, end = share(len(x) // channels, part, parts)
    for first in range(start, end, _STRIP):
        for row in range(min(_STRIP, end - first)):
            for c in range(0, channels, LANES):
                value = load(x, (first + row) * channels + c, channels - c)
                store(terms, row * pitch + reach + c, channels - c, value * value)
        for row in range(min(_STRIP, end - first)):
            for c in range(0, channels, LANES):
                at, lanes = (first + row) * channels + c, channels - c
                total = k + weight * _sum_neighbors(terms, row * pitch + c, lanes, reach)
                store(base, at, lanes, total)
                store(y, at, lanes, load(x, at, lanes) * _power(total))


@parallel
def _lrn_grad(
    part: int,
    parts: int,
    rows: Array,
    channels: int,
    reach: int,
    weight: float,
    x: Array,
    base: Array,
    dy: Array,
    dx: Array,
) -> None:
    terms, pitch = rows[part], channels + 2 * reach
    clear(terms, 0, len(terms))
    start, end = share(len(x) // channels, part, parts)
    for first in range(start, end, _STRIP):
        for row in range(min(_STRIP, end - first)):
            for c in range(0, channels, LANES):
                at, lanes = (first + row) * channels + c, channels - c
                total = load(base, at, lanes)
                direct = load(dy, at, lanes) * _power(total)
                store(dx, at, lanes, direct)
                store(terms, row * pitch + reach + c, lanes, direct * load(x, at, lanes) / total)
        for row in range(min(_STRIP, end - first)):
            for c in range(0, channels, LANES):
                at, lanes = (first + row) * channels + c, channels - c
                shared = _sum_neighbors(terms, row * pitch + c, lanes, reach) * load(x, at, lanes)
                store(dx, at, lanes, multiply_add(shared, -2 * _BETA * weight, load(dx, at, lanes)))
