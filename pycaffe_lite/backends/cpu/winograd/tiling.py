"""Cutting a convolution into Winograd's tiles, and deciding whether that pays."""

from math import prod
from typing import NamedTuple

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.backends.cpu.copying import channels_last_input, padded_input
from pycaffe_lite.backends.cpu.loops import layout, offsets, windows
from pycaffe_lite.backends.cpu.simd import LANES
from pycaffe_lite.backends.cpu.winograd.transforms import POINTS, SIDE
from pycaffe_lite.backends.cpu.workspace import flat
from pycaffe_lite.backends.window import Window

# In multiply-adds: transforming one channel of a tile, and fetching one weight from memory.
_TRANSFORM_COST, _WEIGHT_COST = 200, 8
_WORTHWHILE = 0.8


def outputs_across(window: Window) -> int:
    return SIDE + 1 - window.kernel[0]


def tile_counts(window: Window, out_size: Shape) -> Shape:
    return tuple(-(-size // outputs_across(window)) for size in out_size)


def pays(
    channels: int, filters: int, window: Window, y: Shape, weight_cost: int = _WEIGHT_COST
) -> bool:
    """For one group's channels and filters, and a result of shape `y`."""
    if window.kernel not in ((3, 3), (5, 5)) or {*window.stride, *window.dilation} != {1}:
        return False
    tiles, pairs = y[0] * prod(tile_counts(window, y[2:])), channels * max(filters, LANES)
    transforms = tiles * _TRANSFORM_COST * (max(channels, LANES) + max(filters, LANES))
    direct = (y[0] * prod(y[2:]) + _WEIGHT_COST) * prod(window.kernel) * pairs
    return (tiles + weight_cost) * POINTS * pairs + transforms < _WORTHWHILE * direct


class Tiles(NamedTuple):
    memory: Array
    corners: Array
    """Where each tile starts in it."""
    steps: tuple[int, int]
    """Down and across."""


def tiled(x: Array, side: int, step: int, pad: Shape, counts: Shape) -> Tiles:
    """x, channels-last and with room for all its tiles."""
    window = Window((side, side), (step, step), pad, (1, 1))
    x = channels_last_input("input", padded_input(x, window, counts))
    walk = windows(layout(x), 1, window, ((*x.shape[:2], *counts), ()))
    return Tiles(flat(x), offsets(walk.positions), (x.strides[2] // 4, x.strides[3] // 4))


def whole_vectors(count: int) -> int:
    return -(-count // LANES) * LANES


def plane_size(count: int) -> int:
    """An odd number of cache lines, so that the 36 planes fall into different sets of the cache."""
    return (-(-count // 16) | 1) * 16
