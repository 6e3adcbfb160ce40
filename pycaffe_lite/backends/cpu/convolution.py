"""Convolution and its two gradients, as plans for the contraction kernel."""

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu import depthwise, sparse_gradients
from pycaffe_lite.backends.cpu.contraction import Contraction, Scattered, planned
from pycaffe_lite.backends.cpu.copying import channels_last_output, copy, padded_input, padded_sums
from pycaffe_lite.backends.cpu.loops import (
    Layout,
    Loops,
    activation,
    count,
    layout,
    loops,
    reversal,
    windows,
)
from pycaffe_lite.backends.cpu.simd import LANES
from pycaffe_lite.backends.cpu.winograd import backward as winograd
from pycaffe_lite.backends.cpu.workspace import flat, scratch
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.window import Summing, Window


class TunedConvolution(Backend):
    def convolve(
        self, x: Array, w: Array, bias: Array | None, y: Array, window: Window, groups: int
    ) -> None:
        if not y.size:
            return
        if depthwise.applies(w, groups):
            depthwise.convolve(x, w, bias, y, window)
            return
        x = padded_input(x, window, y.shape[2:])
        with channels_last_output("output", y) as y:
            _forward_plan(layout(x), layout(w), layout(y), window, groups).run(x, w, y, bias=bias)

    def convolve_input_grad(
        self,
        dy: Array,
        w: Array,
        dx: Array,
        window: Window,
        groups: int,
        summing: Summing = Summing.ANY,
    ) -> None:
        if not (dy.size and dx.size):
            self.clear(dx)
        elif depthwise.applies(w, groups):
            depthwise.input_grad(dy, w, dx, window)
        elif summing is Summing.SPARSE and sparse_gradients.pay(w, dy, window, groups):
            sparse_gradients.input_grad(dy, w, dx, window)
        elif summing is not Summing.DIRECT and winograd.applies(w, dy, dx, window, groups):
            winograd.input_grad(dy, w, dx, window, groups)
        elif window.is_pointwise:
            with channels_last_output("output", dx) as dx:
                _input_grad_plan(layout(dy), layout(w), layout(dx), window, groups).run(dy, w, dx)
        elif w.shape[1] >= LANES and (reverse := reversal(window, dx.shape[2:], dy.shape[2:])):
            dy, last_tap = padded_input(dy, reverse, dx.shape[2:]), flat(w)[w[0, 0].size - 1 :]
            with channels_last_output("output", dx) as dx:
                plan = _forward_plan(layout(dy), layout(w), layout(dx), reverse, groups, True)
                plan.run(dy, last_tap, dx)
        else:
            with padded_sums(dx, window, dy.shape[2:]) as sums:
                plan = _input_grad_plan(layout(dy), layout(w), layout(sums), window, groups)
                plan.run(dy, w, sums, add=True)

    def convolve_weight_grad(
        self,
        x: Array,
        dy: Array,
        dw: Array,
        window: Window,
        groups: int,
        summing: Summing = Summing.ANY,
    ) -> None:
        if not dy.size:
            return
        if depthwise.applies(dw, groups):
            depthwise.weight_grad(x, dy, dw, window)
            return
        if summing is Summing.SPARSE and sparse_gradients.pay(dw, dy, window, groups):
            sparse_gradients.weight_grad(x, dy, dw, window)
            return
        # Tiles of a larger kernel hold too few of dy's positions to pay for their transforms.
        may_tile = summing is not Summing.DIRECT and window.kernel == (3, 3)
        if may_tile and winograd.applies(dw, dy, dy, window, groups):
            winograd.weight_grad(x, dy, dw, window, groups)
            return
        x = padded_input(x, window, dy.shape[2:])
        plan = _weight_grad_plan(layout(x), layout(dy), window, groups)
        filters, channels = len(dw) // groups, dw.shape[1]
        sums = scratch("product", plan.results * dw.size)
        plan.run(x, dy, sums)
        total, *others = sums.reshape(plan.results, groups, -1, channels, filters)
        for other in others:
            copy(other, total, add=True)
        copy(total.transpose(0, 3, 2, 1), dw.reshape(groups, filters, channels, -1), add=True)


def _weights(w: Layout, groups: int) -> tuple[Loops, Loops, Loops, Loops]:
    """The loops over groups, a group's filters, a filter's channels, and its taps."""
    (filters, step), channels, *taps = loops(w)
    filters //= groups
    return [(groups, filters * step)], [(filters, step)], [channels], taps


@planned
def _forward_plan(
    x: Layout, w: Layout, y: Layout, window: Window, groups: int, transposed: bool = False
) -> Contraction:
    """y[position, filter] = Σ x[position, tap, channel] · w[tap, channel, filter]

    If `transposed`, w's filters and channels trade roles, and its taps count back from the last.
    """
    source, target = windows(x, groups, window, y), activation(y, groups)
    w_groups, filters, channels, taps = _weights(w, groups)
    if transposed:
        filters, channels, taps = channels, filters, [(k, -step) for k, step in taps]
    return Contraction(
        Scattered(source.groups, source.positions, [*source.channels, *source.taps]),
        Scattered(w_groups, [*channels, *taps], filters),
        Scattered(target.groups, target.positions, target.channels),
    )


@planned
def _input_grad_plan(dy: Layout, w: Layout, dx: Layout, window: Window, groups: int) -> Contraction:
    """dx[position, tap, channel] += Σ dy[position, filter] · w[filter, tap, channel]"""
    source, target = activation(dy, groups), windows(dx, groups, window, dy)
    w_groups, filters, channels, taps = _weights(w, groups)
    # One product a tap; or a row of taps, if their channels follow one another in dx.
    stacked = len(taps) - (groups == 1 and window.dilation[-1:] == (1,))
    source_stack = [*source.groups, *((k, 0) for k, _ in taps[:stacked])]
    target_stack = [*target.groups, *target.taps[:stacked]]
    # Walking down columns keeps overlapping windows out of one tile, where their sums would wait
    # on each other. Threads take whole images, so that no two add to one place.
    order = 1 if window.is_pointwise else -1
    source_rows, target_rows = ([*side.images, *side.space[::order]] for side in (source, target))
    return Contraction(
        Scattered(source_stack, source_rows, source.channels),
        Scattered([*w_groups, *taps[:stacked]], filters, [*taps[stacked:], *channels]),
        Scattered(target_stack, target_rows, [*target.taps[stacked:], *target.channels]),
        split="rows",
        row_block=count(source.space),
    )


@planned
def _weight_grad_plan(x: Layout, dy: Layout, window: Window, groups: int) -> Contraction:
    """sums[tap, channel, filter] = Σ x[tap, channel, position] · dy[position, filter]"""
    source, grad = windows(x, groups, window, dy), activation(dy, groups)
    inputs = [*source.taps, *source.channels]
    rows, filters = count(inputs), count(grad.channels)
    return Contraction(
        Scattered(source.groups, inputs, source.positions),
        Scattered(grad.groups, grad.positions, grad.channels),
        Scattered([(groups, rows * filters)], [(rows, filters)], [(filters, 1)]),
        # A sum of its own for each thread is cheap only while the weights are the smaller side.
        split="depth" if count(grad.positions) > rows else None,
    )
