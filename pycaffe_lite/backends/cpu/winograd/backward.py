"""A convolution's two gradients by Winograd's method. No ReLU or maximum chooses by them."""

from math import prod
from typing import Any

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu import packed
from pycaffe_lite.backends.cpu.copying import channels_last_output, clear
from pycaffe_lite.backends.cpu.finishing import finish_with
from pycaffe_lite.backends.cpu.jit import keep_loops_rolled
from pycaffe_lite.backends.cpu.loops import offsets
from pycaffe_lite.backends.cpu.simd import whole_vectors
from pycaffe_lite.backends.cpu.team import Part, parallel, parts_for, share
from pycaffe_lite.backends.cpu.tiles import LEAST_MULTIPLY_ADDS, multiply_panel
from pycaffe_lite.backends.cpu.winograd import forward, transforms, weights
from pycaffe_lite.backends.cpu.winograd.tiling import (
    outputs_across,
    pays,
    plane_size,
    tile_counts,
    tiled,
)
from pycaffe_lite.backends.cpu.winograd.transforms import POINTS, SIDE, STAGE_SIZE
from pycaffe_lite.backends.cpu.workspace import scratch
from pycaffe_lite.backends.window import Window

_BLOCK = 64
_FEWEST_CHANNELS = 16


def applies(w: Array, dy: Array, cut_up: Array, window: Window, groups: int) -> bool:
    """`cut_up` is the array that the tiles would cover: dx, or dy for the weights' gradient."""
    channels, filters = w.shape[1], len(w) // groups
    return (
        min(channels, filters) >= _FEWEST_CHANNELS
        and pays(channels, filters, window, cut_up.shape, dy.shape)
        and max(window.pad) < window.kernel[0]
    )


def input_grad(dy: Array, w: Array, dx: Array, window: Window, groups: int) -> None:
    """Convolves dy with w, whose taps are reversed and whose filters and channels trade roles."""
    turned = w.reshape(groups, len(w) // groups, w.shape[1], -1).swapaxes(1, 2)
    panels = packed.pack_groups(turned, lambda count: scratch("weights", count))
    reverse = window._replace(pad=tuple(window.kernel[0] - 1 - pad for pad in window.pad))
    with channels_last_output("output", dx) as dx:
        forward.convolve(dy, panels, dx, reverse, finish_with(dx.shape[1]), is_reversed=True)


def weight_grad(x: Array, dy: Array, dw: Array, window: Window, groups: int) -> None:
    """At each point, sums the products of the tiles of x and of dy. Then goes back to the taps."""
    outputs, counts = outputs_across(window), tile_counts(window, dy.shape[2:])
    inputs = tiled(x, SIDE, outputs, window.pad, counts)
    grads = tiled(dy, outputs, outputs, (0, 0), counts, role="output")
    by_group = dw.reshape(groups, len(dw) // groups, dw.shape[1], -1)
    _, columns, _, channels, pitch = shape = packed.panel_shape(by_group)
    tiles = len(inputs.corners)
    parts = parts_for(tiles * prod(shape), LEAST_MULTIPLY_ADDS)
    by_columns = tiles < parts * _BLOCK and columns >= parts
    sums = scratch("weights", (1 if by_columns else parts) * prod(shape))
    row = plane_size(whole_vectors(channels))
    planes = plane_size(_BLOCK * row), plane_size(_BLOCK * pitch), plane_size(channels * pitch)
    size = STAGE_SIZE + POINTS * (planes[0] + planes[1]) + SIDE * planes[2]
    room = scratch("product", parts * size).reshape(parts, -1)
    tables = offsets([(channels, 1)]), offsets([(_BLOCK, row)]), offsets([(channels, pitch)])
    result = sums.reshape(-1, groups, columns, prod(shape[2:])), len(dw) // groups, by_columns
    factors = weights.tap_factors(window.kernel[0])
    _weight_grad(parts, tuple(inputs), tuple(grads), result, factors, room, planes, tables)
    for panels in sums.reshape(-1, *shape):
        packed.unpack(panels, dw, add=True)


@parallel
def _weight_grad(
    part: Part,
    inputs: Any,
    grads: Any,
    result: Any,
    factors: Array,
    room: Array,
    planes: tuple[int, int, int],
    tables: Any,
) -> None:
    keep_loops_rolled()
    (x, x_corners, x_steps), (dy, dy_corners, dy_steps) = inputs, grads
    (x_plane, dy_plane, sum_plane), (x_rows, x_depth, sum_rows) = planes, tables
    sums, filters, by_columns = result
    own, stage = sums[0 if by_columns else part[0]], room[part[0]]
    x_points = stage[STAGE_SIZE:]
    dy_points = x_points[POINTS * x_plane :]
    products, nothing = dy_points[POINTS * dy_plane :], stage[:0]
    channels, pitch, outputs = len(x_rows), sum_rows[1], SIDE + 1 - factors.shape[1]
    first, end = share(len(x_corners), (0, 1) if by_columns else part)
    blocks = max(1, -(-(end - first) // _BLOCK))
    for block in range(blocks):
        start, stop = share(end - first, (block, blocks))
        for group in range(len(own)):
            for i in range(stop - start):
                corner = x[x_corners[first + start + i] + group * channels :]
                transforms.spread_inputs(
                    corner, x_steps, channels, x_points[x_depth[i] :], x_plane, stage
                )
            for column in range(*share(own.shape[1], part if by_columns else (0, 1))):
                taps, width = own[group, column], min(pitch, filters - column * pitch)
                if block == 0:
                    clear(taps, 0, len(taps))
                for i in range(stop - start):
                    corner = dy[dy_corners[first + start + i] + group * filters + column * pitch :]
                    points = dy_points[i * pitch :]
                    transforms.spread_outputs(
                        corner, dy_steps, width, points, dy_plane, stage, outputs
                    )
                for point in range(POINTS):
                    left = x_points[point * x_plane :], x_rows, x_depth[: stop - start]
                    into = products[point % SIDE * sum_plane :], sum_rows, 0, whole_vectors(width)
                    target = (*into, nothing, False, (nothing, nothing))
                    multiply_panel(left, dy_points[point * dy_plane :], pitch, target)
                    if point % SIDE == SIDE - 1:
                        weights.add_to_taps(products, sum_plane, factors[point // SIDE], taps)
