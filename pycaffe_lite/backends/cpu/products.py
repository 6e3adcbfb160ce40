"""Matrix products and convolution, as plans for the contraction kernel."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.backends.cpu.contraction import TILE_COLUMNS, Axes, Contraction, Scattered
from pycaffe_lite.backends.cpu.team import TEAM
from pycaffe_lite.backends.cpu.workspace import (
    channels_last_output,
    channels_last_scratch,
    flat,
    scratch,
)
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.window import Window

_CACHED_PLANS = 512

# An array's shape and strides: all that a plan depends on.
Layout = tuple[Shape, Shape]


class TunedProducts(Backend):
    def gemm(self, a: Array, b: Array, out: Array, *, add: bool = False) -> None:
        if not (a.size and b.size and a.flags.forc and b.flags.forc and out.flags.forc):
            super().gemm(a, b, out, add=add)
            return
        if not out.flags.c_contiguous:
            a, b, out = b.T, a.T, out.T
        if b.flags.c_contiguous or len(a) >= b.shape[1]:
            _gemm_plan(_layout(a), _layout(b)).run(a, b, out, add=add)
            return
        # The right-hand matrix gets transposed on its way to the kernel: let that be the smaller.
        transposed = scratch("product", out.size).reshape(out.T.shape)
        _gemm_plan(_layout(b.T), _layout(a.T)).run(b.T, a.T, transposed)
        if add:
            out += transposed.T
        else:
            out[...] = transposed.T

    def convolve(
        self, x: Array, w: Array, bias: Array | None, y: Array, window: Window, groups: int
    ) -> None:
        if not y.size:
            return
        x = _padded(x, window, y.shape[2:])
        with channels_last_output("output", y) as y:
            plan = _forward_plan(_layout(x), _layout(w), _layout(y), window, groups)
            plan.run(x, w, y, bias=bias)

    def convolve_input_grad(
        self, dy: Array, w: Array, dx: Array, window: Window, groups: int
    ) -> None:
        size = dx.shape[2:]
        padded_size = window.padded(size, dy.shape[2:])
        if padded_size == size:
            with channels_last_output("output", dx) as dx:
                _spread(dy, w, dx, window, groups)
        else:
            padded = channels_last_scratch("padded", (*dx.shape[:2], *padded_size))
            _spread(dy, w, padded, window, groups)
            dx[...] = padded[window.interior(size)]

    def convolve_weight_grad(
        self, x: Array, dy: Array, dw: Array, window: Window, groups: int
    ) -> None:
        if not dy.size:
            return
        x = _padded(x, window, dy.shape[2:])
        plan = _weight_grad_plan(_layout(x), _layout(dy), window, groups)
        sums = scratch("product", plan.parts * dw.size)
        plan.run(x, dy, sums)
        filters, channels = len(dw) // groups, dw.shape[1]
        total = sums.reshape(plan.parts, groups, -1, channels, filters).sum(axis=0)
        dw += total.transpose(0, 3, 2, 1).reshape(dw.shape)


def _layout(array: Array) -> Layout:
    return array.shape, array.strides


def _padded(x: Array, window: Window, out_size: Shape) -> Array:
    size = x.shape[2:]
    if (padded_size := window.padded(size, out_size)) == size:
        return x
    padded = channels_last_scratch("padded", (*x.shape[:2], *padded_size))
    flat(padded).fill(0)
    padded[window.interior(size)] = x
    return padded


def _spread(dy: Array, w: Array, dx: Array, window: Window, groups: int) -> None:
    flat(dx).fill(0)
    if dy.size:
        plan = _input_grad_plan(_layout(dy), _layout(w), _layout(dx), window, groups)
        plan.run(dy, w, dx, add=True)


def _axes(layout: Layout) -> list[tuple[int, int]]:
    return [(count, stride // 4) for count, stride in zip(*layout, strict=True)]


class _Loops(NamedTuple):
    """The loops over an activation (N, C, space...) or, with `taps`, over its windows."""

    groups: Axes
    channels: Axes
    images: Axes
    space: Axes
    taps: Axes = ()


def _activation(layout: Layout, groups: int) -> _Loops:
    images, (channels, step), *space = _axes(layout)
    channels //= groups
    return _Loops([(groups, channels * step)], [(channels, step)], [images], space)


def _windows(layout: Layout, groups: int, window: Window, out: Layout) -> _Loops:
    loops = _activation(layout, groups)
    steps = [step for _, step in loops.space]
    space = [(m, s * step) for m, s, step in zip(out[0][2:], window.stride, steps, strict=True)]
    taps = [(k, d * step) for k, d, step in zip(window.kernel, window.dilation, steps, strict=True)]
    return loops._replace(space=space, taps=taps)


def _weights(layout: Layout, groups: int) -> tuple[Axes, Axes, Axes, Axes]:
    """The loops over groups, a group's filters, a filter's channels, and its taps."""
    (filters, step), channels, *taps = _axes(layout)
    filters //= groups
    return [(groups, filters * step)], [(filters, step)], [channels], taps


def _count(axes: Axes) -> int:
    return prod(count for count, _ in axes)


def _product(a: Scattered, b: Scattered, c: Scattered) -> Contraction:
    # Threads that divide the rows each copy all of b; those that divide the columns each read a.
    columns = _count(b.columns)
    wide = columns > _count(a.rows) and columns >= TEAM.size * TILE_COLUMNS
    return Contraction(a, b, c, "columns" if wide else "rows")


@lru_cache(_CACHED_PLANS)
def _gemm_plan(a: Layout, b: Layout) -> Contraction:
    (rows, a_depth), (b_depth, columns) = _axes(a), _axes(b)
    return _product(
        Scattered([], [rows], [a_depth]),
        Scattered([], [b_depth], [columns]),
        Scattered([], [(rows[0], columns[0])], [(columns[0], 1)]),
    )


@lru_cache(_CACHED_PLANS)
def _forward_plan(x: Layout, w: Layout, y: Layout, window: Window, groups: int) -> Contraction:
    """y[position, filter] = Σ x[position, tap, channel] · w[tap, channel, filter]"""
    source, target = _windows(x, groups, window, y), _activation(y, groups)
    w_groups, filters, channels, taps = _weights(w, groups)
    return _product(
        Scattered(source.groups, [*source.images, *source.space], [*source.taps, *source.channels]),
        Scattered(w_groups, [*taps, *channels], filters),
        Scattered(target.groups, [*target.images, *target.space], target.channels),
    )


@lru_cache(_CACHED_PLANS)
def _input_grad_plan(dy: Layout, w: Layout, dx: Layout, window: Window, groups: int) -> Contraction:
    """dx[position, tap, channel] += Σ dy[position, filter] · w[filter, tap, channel]"""
    source, target = _activation(dy, groups), _windows(dx, groups, window, dy)
    w_groups, filters, channels, taps = _weights(w, groups)
    # One product a tap; or a row of taps, if their channels follow one another in dx.
    stacked = len(taps) - (groups == 1 and window.dilation[-1:] == (1,))
    # Walking down columns keeps overlapping windows out of one tile, where their sums would wait
    # on each other. Threads take whole images, so that no two add to one place.
    source_rows, target_rows = ([*side.images, *side.space[::-1]] for side in (source, target))
    return Contraction(
        Scattered(
            [*source.groups, *((k, 0) for k, _ in taps[:stacked])], source_rows, source.channels
        ),
        Scattered([*w_groups, *taps[:stacked]], filters, [*taps[stacked:], *channels]),
        Scattered(
            [*target.groups, *target.taps[:stacked]],
            target_rows,
            [*target.taps[stacked:], *target.channels],
        ),
        "rows",
        row_block=_count(source.space),
    )


@lru_cache(_CACHED_PLANS)
def _weight_grad_plan(x: Layout, dy: Layout, window: Window, groups: int) -> Contraction:
    """sums[part, tap, channel, filter] = Σ x[tap, channel, position] · dy[position, filter]"""
    source, grad = _windows(x, groups, window, dy), _activation(dy, groups)
    inputs = [*source.taps, *source.channels]
    rows, filters = _count(inputs), _count(grad.channels)
    return Contraction(
        Scattered(source.groups, inputs, [*source.images, *source.space]),
        Scattered(grad.groups, [*grad.images, *grad.space], grad.channels),
        Scattered([(groups, rows * filters)], [(rows, filters)], [(filters, 1)]),
        "depth",
    )
