"""Describing a walk through an array's memory, as nested loops and as a table of offsets."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from pycaffe_lite.backends.arrays import Array, Shape, is_channels_last
from pycaffe_lite.backends.cpu.remembering import remembered, spend
from pycaffe_lite.backends.window import Window

Layout = tuple[Shape, Shape]
"""An array's shape and strides: all that a plan depends on."""
Loops = Sequence[tuple[int, int]]
"""Outermost first, each as (count, step in elements)."""


def layout(array: Array) -> Layout:
    return array.shape, array.strides


def loops(array: Layout) -> list[tuple[int, int]]:
    return [(size, stride // 4) for size, stride in zip(*array, strict=True)]


def pitch_of(array: Array) -> int:
    """From one position to the next, in a channels-last array or some of its channels."""
    # The stride of an axis of length 1 can be anything.
    axes = [axis for axis in (0, *range(2, array.ndim)) if array.shape[axis] > 1]
    return int(array.strides[axes[-1]] // 4 if axes else array.shape[1])


def count(walk: Loops) -> int:
    return prod(size for size, _ in walk)


def all_channels_last(*arrays: Array | None) -> bool:
    """Whether those that are given have elements, and have them channels-last."""
    return all(array is None or (array.size and is_channels_last(array)) for array in arrays)


def offsets(walk: Loops) -> Array:
    return _offsets(tuple(walk))


@remembered
def _offsets(walk: Loops) -> Array:
    """Plans share these tables, which can be as long as a blob has positions."""
    table = np.zeros(1, np.int64)
    for size, step in walk:
        table = (table[:, None] + step * np.arange(size)).ravel()
    spend(table.nbytes)
    return table


class Activation(NamedTuple):
    """The loops over (N, C, space...) or, with `taps`, over its windows."""

    groups: Loops
    channels: Loops
    images: Loops
    space: Loops
    taps: Loops = ()

    @property
    def positions(self) -> Loops:
        return [*self.images, *self.space]


def activation(array: Layout, groups: int) -> Activation:
    images, (channels, step), *space = loops(array)
    channels //= groups
    return Activation([(groups, channels * step)], [(channels, step)], [images], space)


def windows(array: Layout, groups: int, window: Window, out: Layout) -> Activation:
    whole = activation(array, groups)
    steps = [step for _, step in whole.space]
    space = [(m, s * step) for m, s, step in zip(out[0][2:], window.stride, steps, strict=True)]
    taps = [(k, d * step) for k, d, step in zip(window.kernel, window.dilation, steps, strict=True)]
    return whole._replace(space=space, taps=taps)


@remembered
def reversal(window: Window, size: Shape, out_size: Shape) -> Window | None:
    """The window that gathers an input's gradient from the output's, with its taps reversed.

    Gathering keeps sums in registers, so it beats scattering unless it reads too much padding.
    """
    pad = tuple(extent - 1 - pad for extent, pad in zip(window.extent, window.pad, strict=True))
    if set(window.stride) != {1} or min(pad) < 0 or prod(size) > 1.25 * prod(out_size):
        return None
    return window._replace(pad=pad)
