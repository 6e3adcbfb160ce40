"""Sums and scalings along the second axis."""

from math import prod

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cuda.launching import Launching

_TERMS_A_THREAD = 64


def lanes_for(terms: int) -> int:
    """How many threads share a sum."""
    return max(1, -(-terms // _TERMS_A_THREAD))


def folded(x: Array) -> tuple[int, int, int]:
    """The number of elements before, along and after the channels."""
    return len(x), x.shape[1], prod(x.shape[2:])


class CudaChannels(Launching):
    def channel_sums(self, x: Array, times: Array | None = None) -> Array:
        outer, channels, inner = folded(x)
        lanes = lanes_for(outer * inner)
        sums = self.xp.empty((channels, lanes), self.dtype)
        self.launch("partial_sums", sums.size, x, times, sums, outer, channels, inner, lanes)
        return self.join_lanes(sums)

    def join_lanes(self, sums: Array) -> Array:
        """Adds up each row of partial sums, in an order that only the shape decides."""
        return sums[:, 0] if sums.shape[1] == 1 else self.channel_sums(sums[None])

    def channel_affine(
        self,
        x: Array,
        y: Array,
        *,
        scale: Array | None = None,
        shift: Array | None = None,
        add: bool = False,
    ) -> None:
        self.launch("channel_affine", x.size, x, y, scale, shift, add, *folded(x)[1:])
