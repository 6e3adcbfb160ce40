"""Sums and scalings along the second axis: the work of biases, BatchNorm and Scale."""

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
        per_channel = (-1, *(1,) * (x.ndim - 2))
        if scale is not None:
            x = x * scale.reshape(per_channel)
        if shift is not None:
            x = x + shift.reshape(per_channel)
        y[...] = y + x if add else x
