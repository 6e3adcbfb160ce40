"""Scratch memory for kernels, and conversion to the layout that they run fastest in."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from pycaffe_lite.backends.arrays import (
    Array,
    Shape,
    aligned_zeros,
    channels_last_view,
    is_channels_last,
)


class _Workspace(threading.local):
    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}


_workspace = _Workspace()


def scratch(role: str, count: int, dtype: DTypeLike = np.float32) -> Array:
    """A flat array of 4-byte items, good until this thread next asks for the same role."""
    array = _workspace.arrays.get(role)
    if array is None or len(array) < count:
        array = _workspace.arrays[role] = aligned_zeros(count, np.float32)
    return array[:count].view(dtype)


def channels_last_scratch(role: str, shape: Shape, dtype: DTypeLike = np.float32) -> Array:
    return channels_last_view(scratch(role, prod(shape), dtype), shape)


def flat(array: Array) -> Array:
    """The array's memory, in the order in which it lies."""
    return array.ravel("K")


def channels_last_input(role: str, array: Array) -> Array:
    if is_channels_last(array):
        return array
    converted = channels_last_scratch(role, array.shape, array.dtype)
    converted[...] = array
    return converted


@contextmanager
def channels_last_output(role: str, array: Array) -> Iterator[Array]:
    if is_channels_last(array):
        yield array
    else:
        yield (converted := channels_last_scratch(role, array.shape, array.dtype))
        array[...] = converted
