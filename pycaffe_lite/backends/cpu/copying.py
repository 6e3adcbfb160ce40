"""Copies between memory orders, and in and out of padding."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pycaffe_lite.backends.arrays import Array, Shape, channels_last_view, is_channels_last
from pycaffe_lite.backends.cpu.jit import inlined, keep_loops_rolled
from pycaffe_lite.backends.cpu.loops import Layout, Loops, count, layout, loops, offsets
from pycaffe_lite.backends.cpu.remembering import remembered
from pycaffe_lite.backends.cpu.simd import LANES, load, store, zeros
from pycaffe_lite.backends.cpu.team import Part, parallel, parts_for, share, vector_share
from pycaffe_lite.backends.cpu.transposing import transpose
from pycaffe_lite.backends.cpu.workspace import flat, scratch, spanned
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.window import Window

_LONG_ENOUGH_RUN = 256
_WORTH_CLEARING_IN_PARTS = 1 << 17


class TunedCopying(Backend):
    def copy(self, source: Array, target: Array, *, add: bool = False) -> None:
        if source.shape == target.shape and min(source.strides + target.strides, default=0) > 0:
            copy_slice(source, target, add=add)
        else:
            super().copy(source, target, add=add)

    def clear(self, array: Array) -> None:
        if array.size > _WORTH_CLEARING_IN_PARTS:
            _clear(flat(array).reshape(1, -1), _whole(array.size))
        else:
            super().clear(array)


def copy(source: Array, target: Array, *, add: bool = False) -> None:
    _copy(flat(source), layout(source), flat(target), layout(target), add)


def copy_slice(source: Array, target: Array, *, add: bool = False) -> None:
    """Either may have gaps."""
    if source.size:
        _copy(spanned(source), layout(source), spanned(target), layout(target), add)


def channels_last_scratch(role: str, shape: Shape, dtype: DTypeLike = np.float32) -> Array:
    return channels_last_view(scratch(role, prod(shape), dtype), shape)


def channels_last_input(role: str, array: Array) -> Array:
    if is_channels_last(array):
        return array
    copy(array, converted := channels_last_scratch(role, array.shape, array.dtype))
    return converted


@contextmanager
def channels_last_output(role: str, array: Array) -> Iterator[Array]:
    if is_channels_last(array):
        yield array
    else:
        yield (converted := channels_last_scratch(role, array.shape, array.dtype))
        copy(converted, array)


def padded_input(x: Array, window: Window, out_size: Shape, role: str = "input") -> Array:
    """x with room for every window. If that takes a copy, the copy is channels-last."""
    size = x.shape[2:]
    if (padded_size := window.padded(size, out_size)) == size:
        return x
    padded = channels_last_scratch(role, (*x.shape[:2], *padded_size))
    _clear(padded, _borders(x.shape[1:], padded_size, window))
    _copy(flat(x), layout(x), _interior(padded, window), (x.shape, padded.strides), False)
    return padded


@contextmanager
def padded_sums(dx: Array, window: Window, out_size: Shape) -> Iterator[Array]:
    """Channels-last zeros to add windows to. Their part inside the padding ends up in dx."""
    padded_size = window.padded(dx.shape[2:], out_size)
    direct = padded_size == dx.shape[2:] and is_channels_last(dx)
    sums = dx if direct else channels_last_scratch("padded", (*dx.shape[:2], *padded_size))
    _clear(sums, _whole(prod(sums.shape[1:])))
    yield sums
    if not direct:
        _copy(_interior(sums, window), (dx.shape, sums.strides), flat(dx), layout(dx), False)


def _interior(padded: Array, window: Window) -> Array:
    corner = sum(pad * stride for pad, stride in zip(window.pad, padded.strides[2:], strict=True))
    return flat(padded)[corner // 4 :]


@remembered
def _borders(image: Shape, padded_size: Shape, window: Window) -> Array:
    """The start and end of each run of padding in one channels-last image."""
    outside = np.ones(padded_size, np.int8)
    outside[window.interior(image[1:])[2:]] = 0
    return image[0] * np.flatnonzero(np.diff(outside.ravel(), prepend=0, append=0)).reshape(-1, 2)


def _whole(size: int) -> Array:
    return np.array([[0, size]])


def _clear(images: Array, runs: Array) -> None:
    if images.size:
        _clear_runs(parts_for(images.size), flat(images), len(images), runs)


@inlined
def clear(array: Array, start: int, end: int) -> None:
    for at in range(start, end, LANES):
        store(array, at, end - at, zeros(1))


@parallel
def _clear_runs(part: Part, array: Array, images: int, runs: Array) -> None:
    keep_loops_rolled()
    size = len(array) // images
    is_one_run = images * len(runs) == 1
    for i in range(*share(images * len(runs), (0, 1) if is_one_run else part)):
        image, run = divmod(i, len(runs))
        first, length = image * size + runs[run, 0], runs[run, 1] - runs[run, 0]
        start, end = vector_share(length, part if is_one_run else (0, 1))
        clear(array, first + start, first + end)


def _copy(source: Array, read: Layout, target: Array, written: Layout, add: bool) -> None:
    if size := prod(read[0]):
        bits = source.view(np.float32), target.view(np.float32)
        _copy_blocks(parts_for(size), *bits, add, _copy_plan(read, written))


@remembered
def _copy_plan(read: Layout, written: Layout) -> tuple[Array, Array, int, Array, Array]:
    """Where each block starts on both sides; then a run's length, or a transposition's tables."""
    sides = loops(read), loops(written)
    outer = [axis for axis, size in enumerate(read[0]) if size > 1]

    def walk(side: int, axes: list[int]) -> Loops:
        return [sides[side][axis] for axis in axes]

    def take_adjacent(*in_sides: int, spare: int | None = None) -> list[int]:
        """Moves out of `outer` the axes, innermost first, that leave no gap in those sides."""
        taken: list[int] = []
        while (length := count(walk(0, taken))) < _LONG_ENOUGH_RUN:
            fitting = [a for a in outer if all(sides[side][a][1] == length for side in in_sides)]
            if not fitting or fitting[0] == spare:
                break
            outer.remove(fitting[0])
            taken.insert(0, fitting[0])
        return taken

    if run := take_adjacent(0, 1):
        length, reads, writes = count(walk(0, run)), offsets([]), offsets([])
    else:
        along = take_adjacent(1, spare=next((a for a in outer if sides[0][a][1] == 1), None))
        length, reads, writes = 0, offsets(walk(0, along)), offsets(walk(1, take_adjacent(0)))
    outer.sort(key=lambda axis: -sides[1][axis][1])
    return offsets(walk(0, outer)), offsets(walk(1, outer)), length, reads, writes


@parallel
def _copy_blocks(part: Part, source: Array, target: Array, add: bool, plan: Any) -> None:
    keep_loops_rolled()
    source_starts, target_starts, length, reads, writes = plan
    # Threads take whole blocks or, if there are few, the same share of each.
    blocks, piece = share(len(source_starts), part), (0, 1)
    if len(source_starts) < 4 * part[1]:
        blocks, piece = (0, len(source_starts)), part
    first, end = vector_share(length or len(writes), piece)
    for block in range(*blocks):
        start, to = source_starts[block], target_starts[block]
        if not length:
            transpose(source[start + first :], reads, target[to:], writes[first:end], add)
            continue
        for i in range(first, end, LANES):
            value = load(source, start + i, end - i)
            store(target, to + i, end - i, value + load(target, to + i, end - i) if add else value)
