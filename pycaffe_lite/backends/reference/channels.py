"""Sums and scalings along the second axis: the work of biases, BatchNorm, Scale and PReLU."""

import numpy as np

from pycaffe_lite.backends.arrays import Array, Arrays


class ChannelKernels(Arrays):
    def channel_sums(self, x: Array, times: Array | None = None) -> Array:
        """For each channel, Σx or Σx·times."""
        terms = x if times is None else x * times
        # In float32, a long sum across the batch loses digits.
        return terms.sum(axis=(0, *range(2, x.ndim)), dtype=np.float64).astype(x.dtype)

    def channel_affine(
        self,
        x: Array,
        y: Array,
        *,
        scale: Array | None = None,
        shift: Array | None = None,
        add: bool = False,
    ) -> None:
        """y = x·scale + shift, or y += that, with one scale and shift a channel. y may be x."""
        if scale is not None:
            x = x * _per_channel(scale, x)
        if shift is not None:
            x = x + _per_channel(shift, x)
        y[...] = y + x if add else x

    def prelu(self, x: Array, y: Array, slopes: Array) -> None:
        """There is one slope a channel, or one in all. y must not be x."""
        self.xp.minimum(x, 0, out=y)
        y *= _per_channel(slopes, x)
        y += self.xp.maximum(x, 0)

    def prelu_grad(self, x: Array, dy: Array, dx: Array | None, slopes: Array) -> Array:
        """Sets dx, if that is given. Returns the slopes' gradient by channel, Σ dy · min(x, 0)."""
        if dx is not None:
            positive = x > 0
            self.xp.multiply(~positive, _per_channel(slopes, x), out=dx)
            dx += positive
            dx *= dy
        return self.channel_sums(dy, times=self.xp.minimum(x, 0))


def _per_channel(values: Array, x: Array) -> Array:
    return values.reshape(-1, *(1,) * (x.ndim - 2))
