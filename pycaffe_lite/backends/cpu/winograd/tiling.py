"""Cutting a convolution into Winograd's tiles, and deciding whether that pays."""

from math import prod
from typing import NamedTuple

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.backends.cpu.copying import channels_last_input, padded_input
from pycaffe_lite.backends.cpu.loops import layout, offsets, windows
from pycaffe_lite.backends.cpu.simd import whole_vectors
from pycaffe_lite.backends.cpu.winograd.transforms import POINTS, SIDE
from pycaffe_lite.backends.cpu.workspace import flat
from pycaffe_lite.backends.window import Window

# In direct multiply-adds: transforming one channel of a tile; one multiply-add at a point; and
# taking one weight to a point.
_TRANSFORM_COST, _PRODUCT_COST, _WEIGHT_COST = 600, 1.25, 16


def outputs_across(window: Window) -> int:
    return SIDE + 1 - window.kernel[0]


def tile_counts(window: Window, out_size: Shape) -> Shape:
    return tuple(-(-size // outputs_across(window)) for size in out_size)


def pays(channels: int, filters: int, window: Window, cut_up: Shape, y: Shape) -> bool:
    """For one group, with tiles over the shape `cut_up`, against direct sums for a result `y`."""
    if window.kernel not in ((3, 3), (5, 5)) or {*window.stride, *window.dilation} != {1}:
        return False
    tiles, pairs = y[0] * prod(tile_counts(window, cut_up[2:])), channels * whole_vectors(filters)
    transforms = tiles * _TRANSFORM_COST * (whole_vectors(channels) + whole_vectors(filters))
    products = (tiles * _PRODUCT_COST + _WEIGHT_COST) * POINTS * pairs
    return products + transforms < y[0] * prod(y[2:]) * prod(window.kernel) * pairs


class Tiles(NamedTuple):
    memory: Array
    corners: Array
    """Where each tile starts in it."""
    steps: tuple[int, int]
    """Down and across."""


def tiled(x: Array, side: int, step: int, pad: Shape, counts: Shape, role: str = "input") -> Tiles:
    """x, channels-last and with room for all its tiles."""
    window = Window((side, side), (step, step), pad, (1, 1))
    x = channels_last_input(role, padded_input(x, window, counts, role))
    walk = windows(layout(x), 1, window, ((*x.shape[:2], *counts), ()))
    return Tiles(flat(x), offsets(walk.positions), (x.strides[2] // 4, x.strides[3] // 4))


def plane_size(count: int) -> int:
    """An odd number of cache lines, so that the 36 planes fall into different sets of the cache."""
    return (-(-count // 16) | 1) * 16
