"""Dropout's mask."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pycaffe_lite.backends.arrays import Array, Arrays


class Stream(Protocol):
    """What kernels need of `core.random.RandomStream`."""

    def words(self, count: int) -> NDArray[np.uint32]: ...

    def bernoulli(self, count: int, probability: float) -> NDArray[np.bool_]: ...


class DropoutKernels(Arrays):
    def draw_dropout(self, stream: Stream, chance: float, scale: float, factors: Array) -> None:
        """Each factor becomes `scale` with that chance, and else 0. These are Caffe's draws."""
        kept = stream.bernoulli(factors.size, chance).reshape(factors.shape)
        self.xp.multiply(self.xp.asarray(kept), np.float32(scale), out=factors)
