"""The geometry of a sliding window."""

from enum import Enum, auto
from typing import NamedTuple

from pycaffe_lite.backends.arrays import Shape


class Summing(Enum):
    """What a backend may do to sum a convolution's gradients faster."""

    DIRECT = auto()
    """Nothing that would disturb an exact zero or a tie."""
    ANY = auto()
    SPARSE = auto()
    """As ANY, and most of the top's gradient is zeros."""


class Window(NamedTuple):
    """One number for each spatial axis in every field."""

    kernel: Shape
    stride: Shape
    pad: Shape
    dilation: Shape

    @property
    def extent(self) -> Shape:
        """The distance that one window spans."""
        return tuple(d * (k - 1) + 1 for k, d in zip(self.kernel, self.dilation, strict=True))

    @property
    def is_pointwise(self) -> bool:
        """Whether each window is one element, and each element is in one window."""
        return {*self.kernel, *self.stride} <= {1} and not any(self.pad)

    def overhang(self, size: Shape, out_size: Shape) -> Shape:
        """How far the last window reaches past the input's end. It may exceed `pad`."""
        return tuple(
            max(0, (m - 1) * s + e - p - n)
            for n, m, s, e, p in zip(
                size, out_size, self.stride, self.extent, self.pad, strict=True
            )
        )

    def padded(self, size: Shape, out_size: Shape) -> Shape:
        """The size that holds the input and every window."""
        overhang = self.overhang(size, out_size)
        return tuple(p + n + over for p, n, over in zip(self.pad, size, overhang, strict=True))

    def interior(self, size: Shape) -> tuple[slice, ...]:
        """Where the input lies in a padded (batch, channels, space...) array."""
        space = (slice(p, p + n) for p, n in zip(self.pad, size, strict=True))
        return (slice(None), slice(None), *space)
