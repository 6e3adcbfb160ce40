"""Copies between memory orders, and in and out of padding."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from pycaffe_lite.backends.arrays import Array, Shape, channels_last_view, is_channels_last
from pycaffe_lite.backends.cpu.jit import inlined
from pycaffe_lite.backends.cpu.loops import (
    CACHED_PLANS,
    Layout,
    count,
    is_dense,
    layout,
    loops,
    offsets,
)
from pycaffe_lite.backends.cpu.simd import LANES, load, peek, store, zeros
from pycaffe_lite.backends.cpu.team import parallel, parts_for, share
from pycaffe_lite.backends.cpu.workspace import flat, scratch
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.window import Window

_LONG_ENOUGH_RUN = 256


class TunedCopying(Backend):
    def copy(self, source: Array, target: Array, *, add: bool = False) -> None:
        if source.shape == target.shape and is_dense(layout(source)) and is_dense(layout(target)):
            copy(source, target, add=add)
        else:
            super().copy(source, target, add=add)


def copy(source: Array, target: Array, *, add: bool = False) -> None:
    _copy(flat(source), layout(source), flat(target), layout(target), add)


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


def padded_input(x: Array, window: Window, out_size: Shape) -> Array:
    """x with room for every window. If that takes a copy, the copy is channels-last."""
    size = x.shape[2:]
    if (padded_size := window.padded(size, out_size)) == size:
        return x
    padded = channels_last_scratch("padded", (*x.shape[:2], *padded_size))
    _clear(padded, _borders(x.shape[1:], padded_size, window))
    _copy(flat(x), layout(x), _interior(padded, window), (x.shape, padded.strides), False)
    return padded


@contextmanager
def padded_sums(dx: Array, window: Window, out_size: Shape) -> Iterator[Array]:
    """Channels-last zeros to add windows to. Their part inside the padding ends up in dx."""
    padded_size = window.padded(dx.shape[2:], out_size)
    direct = padded_size == dx.shape[2:] and is_channels_last(dx)
    sums = dx if direct else channels_last_scratch("padded", (*dx.shape[:2], *padded_size))
    _clear(sums, np.array([[0, prod(sums.shape[1:])]]))
    yield sums
    if not direct:
        _copy(_interior(sums, window), (dx.shape, sums.strides), flat(dx), layout(dx), False)


def _interior(padded: Array, window: Window) -> Array:
    corner = sum(pad * stride for pad, stride in zip(window.pad, padded.strides[2:], strict=True))
    return flat(padded)[corner // 4 :]


@lru_cache(CACHED_PLANS)
def _borders(image: Shape, padded_size: Shape, window: Window) -> Array:
    """The start and end of each run of padding in one channels-last image."""
    outside = np.ones(padded_size, np.int8)
    outside[window.interior(image[1:])[2:]] = 0
    return image[0] * np.flatnonzero(np.diff(outside.ravel(), prepend=0, append=0)).reshape(-1, 2)


def _clear(images: Array, runs: Array) -> None:
    if images.size:
        _clear_runs(parts_for(images.size), flat(images), len(images), runs)


@inlined
def clear(array: Array, start: int, end: int) -> None:
    for at in range(start, end, LANES):
        store(array, at, end - at, zeros(1))


@parallel
def _clear_runs(part: int, parts: int, array: Array, images: int, runs: Array) -> None:
    size = len(array) // images
    for image in range(*share(images, part, parts)):
        for run in range(len(runs)):
            clear(array, image * size + runs[run, 0], image * size + runs[run, 1])


def _copy(source: Array, read: Layout, target: Array, written: Layout, add: bool) -> None:
    if size := prod(read[0]):
        bits = source.view(np.float32), target.view(np.float32)
        _copy_runs(parts_for(size), *bits, add, *_copy_plan(read, written))


@lru_cache(CACHED_PLANS)
def _copy_plan(read: Layout, written: Layout) -> tuple[Array, Array, Array, bool]:
    """Cuts the target into runs: where each starts on both sides, and where its items lie."""
    outer = sorted(zip(loops(written), loops(read), strict=True), key=lambda pair: -pair[0][1])
    outer = [pair for pair in outer if pair[0][0] > 1]
    run: list[tuple[int, int]] = []
    while outer and count(run) < _LONG_ENOUGH_RUN and outer[-1][0][1] == count(run):
        run.insert(0, outer.pop()[1])
    starts = [offsets([pair[side] for pair in outer]) for side in (0, 1)]
    within = offsets(run)
    return starts[0], starts[1], within, bool((np.diff(within) == 1).all())


@parallel
def _copy_runs(
    part: int,
    parts: int,
    source: Array,
    target: Array,
    add: bool,
    target_starts: Array,
    source_starts: Array,
    within: Array,
    adjacent: bool,
) -> None:
    length = len(within)
    for run in range(*share(len(target_starts), part, parts)):
        to, start = target_starts[run], source_starts[run]
        if adjacent:
            for i in range(0, length, LANES):
                value = load(source, start + i, length - i)
                if add:
                    value += load(target, to + i, length - i)
                store(target, to + i, length - i, value)
        else:
            for i in range(length):
                item = peek(source, start, peek(within, 0, i))
                target[np.uint64(to + i)] = item + peek(target, to, i) if add else item
