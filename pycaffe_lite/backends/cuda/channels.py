"""Sums and scalings along the second axis."""

from math import prod

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cuda.launching import Launching

_TERMS_A_THREAD = 64


def lanes_for(terms: int) -> int:
    """How many threads share a sum."""
    return max(1, -(-terms // _TERMS_A_THREAD))


class CudaChannels(Launching):
    def channel_sums(self, x: Array, times: Array | None = None) -> Array:
        """Adds up partial sums, and then theirs, in an order that only the shape decides."""
        outer, channels, inner = len(x), x.shape[1], prod(x.shape[2:])
        lanes = lanes_for(outer * inner)
        sums = self.xp.empty((channels,) if lanes == 1 else (1, channels, lanes), self.dtype)
        self.launch("partial_sums", sums.size, x, times, sums, outer, channels, inner, lanes)
        return sums if lanes == 1 else self.channel_sums(sums)

    def channel_affine(
        self,
        x: Array,
        y: Array,
        *,
        scale: Array | None = None,
        shift: Array | None = None,
        add: bool = False,
    ) -> None:
        channels, inner = x.shape[1], prod(x.shape[2:])
        self.launch("channel_affine", x.size, x, y, scale, shift, add, channels, inner)
