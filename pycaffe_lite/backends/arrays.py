"""What every set of kernels starts from: an array module and a precision.

Kernels take arrays with Caffe's axes (batch, channels, space...) and write into outputs that the
caller owns. An array has no gaps in memory, but its axes may lie there in any order.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pycaffe_lite.errors import NetError
from pycaffe_lite.limits import require_memory

Array: TypeAlias = Any
"""A NumPy or a CuPy array."""
ArrayModule: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]

_CACHE_LINE = 64


class Arrays:
    prefers_channels_last = False

    def __init__(self, xp: ArrayModule, dtype: DTypeLike = np.float32) -> None:
        self.xp = xp
        self.dtype = np.dtype(dtype)
        self.on_device = xp is not np

    def copy(self, source: Array, target: Array, *, add: bool = False) -> None:
        """Unlike other kernels, it also takes slices."""
        if add:
            target += source
        else:
            target[...] = source

    def clear(self, array: Array) -> None:
        array.fill(0)


def channels_last_view(flat: Array, shape: Shape) -> Array:
    """`flat` as an array of `shape` whose second axis varies fastest in memory."""
    last = len(shape) - 1
    return flat.reshape(shape[0], *shape[2:], shape[1]).transpose(0, last, *range(1, last))


def is_channels_last(array: Array) -> bool:
    return array.ndim > 1 and bool(array.transpose(0, *range(2, array.ndim), 1).flags.c_contiguous)


def aligned_zeros(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """A flat array that starts on a cache line, so that no vector load straddles two."""
    itemsize = np.dtype(dtype).itemsize
    # Linux grants more than it has, and kills the process when the memory is first written.
    require_memory(count * itemsize, "an array", NetError)
    spacious = np.zeros(count + _CACHE_LINE // itemsize, dtype)
    start = -spacious.ctypes.data % _CACHE_LINE // itemsize
    return spacious[start : start + count]
