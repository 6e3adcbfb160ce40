"""Scratch memory for kernels."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from pycaffe_lite.backends.arrays import Array, aligned_zeros

ABSENT = np.zeros(0, np.float32)
"""Stands for an optional array, so that one compiled kernel serves with it and without."""


class _Workspace(threading.local):
    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}


_workspace = _Workspace()


@contextmanager
def working_in(arrays: dict[str, Array]) -> Iterator[None]:
    """Takes scratch memory from `arrays`: a recording may be replayed by another thread."""
    own, _workspace.arrays = _workspace.arrays, arrays
    try:
        yield
    finally:
        _workspace.arrays = own


def scratch(role: str, count: int, dtype: DTypeLike = np.float32) -> Array:
    """As many bytes as `count` floats, good until this thread next asks for the same role."""
    array = _workspace.arrays.get(role)
    if array is None or len(array) < count:
        array = _workspace.arrays[role] = aligned_zeros(count, np.float32)
    return array[:count].view(dtype)


def flat(array: Array) -> Array:
    """The array's memory, in the order in which it lies."""
    memory = array.ravel("K")
    if memory.flags.owndata:  # NumPy had to make a copy, so a kernel's writes would be lost.
        raise ValueError("kernels take only arrays without gaps")
    return memory


def spanned(array: Array) -> Array:
    """The memory from the array's first element to its last, gaps included."""
    if array.flags.forc:
        return flat(array)
    last = sum((size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True))
    return as_strided(array, (last // 4 + 1,), (4,))


def or_absent(array: Array | None) -> Array:
    return ABSENT if array is None else flat(array)
