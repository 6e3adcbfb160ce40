"""A convolution's two gradients by Winograd's method. No ReLU or maximum chooses by them."""

from functools import cache
from math import prod
from typing import Any

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu import packed
from pycaffe_lite.backends.cpu.contraction import Contraction, Scattered, planned
from pycaffe_lite.backends.cpu.copying import channels_last_output, copy
from pycaffe_lite.backends.cpu.finishing import finish_with
from pycaffe_lite.backends.cpu.team import Part, parallel, parts_for, share
from pycaffe_lite.backends.cpu.winograd import forward, transforms
from pycaffe_lite.backends.cpu.winograd.tiling import (
    Tiles,
    outputs_across,
    pays,
    plane_size,
    tile_counts,
    tiled,
    whole_vectors,
)
from pycaffe_lite.backends.cpu.winograd.transforms import POINTS, SIDE, STAGE_SIZE
from pycaffe_lite.backends.cpu.workspace import scratch
from pycaffe_lite.backends.window import Window

# The weights are transformed anew in each step, at about this many multiply-adds for each point.
_WEIGHT_COST = 24
_FEWEST_CHANNELS = 16
# The transformed tiles of as many images as fit in this many floats are multiplied at once.
_CHUNK = 1 << 20


def applies(w: Array, dy: Array, window: Window, groups: int) -> bool:
    channels, filters = w.shape[1], len(w) // groups
    is_plain = min(channels, filters) >= _FEWEST_CHANNELS and max(window.pad, default=0) < min(
        window.kernel, default=0
    )
    return is_plain and pays(channels, filters, window, dy.shape, _WEIGHT_COST)


def input_grad(dy: Array, w: Array, dx: Array, window: Window, groups: int) -> None:
    """Convolves dy with w, whose taps are reversed and whose filters and channels trade roles."""
    size = window.kernel[0]
    turned = w.reshape(groups, len(w) // groups, w.shape[1], -1).swapaxes(1, 2)
    by_tap = packed.pack_groups(turned, lambda count: scratch("panels by tap", count))
    panels = scratch("panels by point", by_tap.size // size**2 * POINTS)
    panels = forward.to_points(by_tap, _reversed_transform(size), panels)
    reverse = window._replace(pad=tuple(size - 1 - pad for pad in window.pad))
    with channels_last_output("output", dx) as dx:
        forward.convolve(dy, panels, dx, reverse, finish_with(dx.shape[1]))


@cache
def _reversed_transform(size: int) -> Array:
    return np.ascontiguousarray(transforms.kernel_transform(size)[:, ::-1])


def weight_grad(x: Array, dy: Array, dw: Array, window: Window, groups: int) -> None:
    """At each point, sums the products of the tiles of x and of dy. Then goes back to the taps."""
    outputs, counts = outputs_across(window), tile_counts(window, dy.shape[2:])
    channels, filters, taps = dw.shape[1], len(dw) // groups, prod(window.kernel)
    sums = scratch("panels by point", POINTS * groups * channels * filters)
    images = max(1, max(_CHUNK, 4 * sums.size) // (POINTS * prod(counts) * (x.shape[1] + len(dw))))
    images = -(-len(x) // -(-len(x) // images))
    for first in range(0, len(x), images):
        these = slice(first, first + images)
        inputs = tiled(x[these], SIDE, outputs, window.pad, counts)
        a, *a_layout = _spread("input points", inputs, x.shape[1], 0)
        b, *b_layout = _spread(
            "output points", tiled(dy[these], outputs, outputs, (0, 0), counts), len(dw), outputs
        )
        sizes = len(inputs.corners), groups, channels, filters
        _sums_plan(*sizes, *a_layout, *b_layout).run(a, b, sums, add=first > 0)
    by_tap = scratch("product", dw.size)
    _taps_plan(taps, dw.size // taps).run(
        transforms.kernel_transform(window.kernel[0]), sums, by_tap
    )
    by_tap = by_tap.reshape(taps, groups, channels, filters).transpose(1, 3, 2, 0)
    copy(by_tap, dw.reshape(by_tap.shape), add=True)


def _spread(role: str, tiles: Tiles, channels: int, outputs: int) -> tuple[Array, int, int]:
    """The tiles' points, and the steps there from point to point and from tile to tile."""
    row = whole_vectors(channels)
    row = plane_size(row) if row > 64 else row
    plane = plane_size(len(tiles.corners) * row)
    points, parts = scratch(role, POINTS * plane), parts_for(POINTS * plane)
    stages = scratch("sums", parts * STAGE_SIZE).reshape(parts, -1)
    _spread_tiles(parts, tuple(tiles), channels, outputs, (points, plane, row), stages)
    return points, plane, row


@parallel
def _spread_tiles(
    part: Part, tiles: Any, channels: int, outputs: int, target: Any, stages: Array
) -> None:
    """Of inputs if `outputs` is 0, and else of the gradient of so many outputs across."""
    (memory, corners, steps), (points, plane, row), stage = tiles, target, stages[part[0]]
    for tile in range(*share(len(corners), part)):
        corner, own = memory[corners[tile] :], points[tile * row :]
        if outputs:
            transforms.spread_outputs(corner, steps, channels, own, plane, stage, outputs)
        else:
            transforms.spread_inputs(corner, steps, channels, own, plane, stage)


@planned
def _sums_plan(
    tiles: int,
    groups: int,
    channels: int,
    filters: int,
    a_plane: int,
    a_row: int,
    b_plane: int,
    b_row: int,
) -> Contraction:
    """sums[point, group, channel, filter] = Σ a[point, tile, channel] · b[point, tile, filter]"""
    return Contraction(
        Scattered([(POINTS, a_plane), (groups, channels)], [(channels, 1)], [(tiles, a_row)]),
        Scattered([(POINTS, b_plane), (groups, filters)], [(tiles, b_row)], [(filters, 1)]),
        Scattered([(POINTS * groups, channels * filters)], [(channels, filters)], [(filters, 1)]),
        split="stack",
    )


@planned
def _taps_plan(taps: int, size: int) -> Contraction:
    return Contraction(
        Scattered([], [(taps, 1)], [(POINTS, taps)]),
        Scattered([], [(POINTS, size)], [(size, 1)]),
        Scattered([], [(taps, size)], [(size, 1)]),
    )
