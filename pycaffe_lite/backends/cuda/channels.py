"""Sums and scalings along the second axis."""

from math import prod

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cuda.launching import Launching, quads_in

_STEPS_A_THREAD, _MOST_LANES = 8, 2**13


def lanes_for(steps: int) -> int:
    """How many threads share a sum."""
    return min(max(1, -(-steps // _STEPS_A_THREAD)), _MOST_LANES)


def folded(x: Array) -> tuple[int, int, int]:
    """The number of elements before, along and after the channels."""
    return len(x), x.shape[1], prod(x.shape[2:])


class CudaChannels(Launching):
    def channel_sums(self, x: Array, times: Array | None = None) -> Array:
        return self.sum_channels("partial_sums", 1, x, times)[0].astype(self.dtype)

    def sum_channels(self, kernel: str, kinds: int, x: Array, *others: object) -> Array:
        """(kinds, channels) in float64, from a kernel that leaves each lane's share of them."""
        outer, channels, inner = sizes = folded(x)
        lanes = lanes_for(outer * quads_in(inner))
        sums = self.xp.empty((kinds, channels, lanes), "float64")
        self.launch(kernel, channels * lanes, x, *others, sums, *sizes, lanes)
        return sums.sum(axis=2)

    def for_each_quad(self, kernel: str, x: Array, *others: object) -> None:
        outer, channels, inner = folded(x)
        self.launch(kernel, outer * channels * quads_in(inner), x, *others, channels, inner)

    def channel_affine(
        self,
        x: Array,
        y: Array,
        *,
        scale: Array | None = None,
        shift: Array | None = None,
        add: bool = False,
    ) -> None:
        self.for_each_quad("channel_affine", x, y, scale, shift, add)
