"""Batch normalization, alone or in one go with the scaling and the ReLU that follow it."""

from typing import NamedTuple

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.reference.channels import ChannelKernels
from pycaffe_lite.backends.reference.elements import ElementKernels


class Tail(NamedTuple):
    """y = relu(unit · scale + shift), where `unit` is the normalized input."""

    y: Array
    scale: Array
    shift: Array | None
    slope: float | None
    """The ReLU's, at least 0. None if there is no ReLU."""


class NormalizationKernels(ChannelKernels, ElementKernels):
    """Any of the large arrays may be one and the same, if the later result is the one wanted."""

    def channel_moments(self, x: Array) -> tuple[Array, Array]:
        """Each channel's mean and variance."""
        samples, centred = x.size // x.shape[1], self.xp.empty_like(x)
        mean = self.channel_sums(x) / samples
        self.channel_affine(x, centred, shift=-mean)
        return mean, self.channel_sums(centred, times=centred) / samples

    def normalize(
        self, x: Array, unit: Array, mean: Array, inverse_std: Array, tail: Tail | None = None
    ) -> None:
        """unit = (x − mean) · inverse_std, and then the tail."""
        self.channel_affine(x, unit, shift=-mean)
        self.channel_affine(unit, unit, scale=inverse_std)
        if tail is not None:
            self.channel_affine(unit, tail.y, scale=tail.scale, shift=tail.shift)
            if tail.slope is not None:
                self.relu(tail.y, tail.y, tail.slope)

    def normalize_grad(
        self,
        dy: Array,
        dx: Array,
        unit: Array,
        inverse_std: Array,
        frozen: bool,
        tail: Tail | None = None,
    ) -> tuple[Array, Array]:
        """Takes dy back through the tail, in place; then, calling that g, sets dx.

        dx = (g − mean(g) − unit · mean(g · unit)) · inverse_std. The means drop out if the
        statistics are `frozen`. Returns the gradients of a scale and of a shift.
        """
        if tail is not None and tail.slope is not None:
            self.relu_grad(tail.y, dy, dy, tail.slope)
        sums = self.channel_sums(dy, times=unit), self.channel_sums(dy)
        if tail is not None:
            self.channel_affine(dy, dy, scale=tail.scale)
        if frozen:
            self.channel_affine(dy, dx, scale=inverse_std)
        else:
            along_unit, offset = corrections(sums, dy, inverse_std, tail)
            self.channel_affine(dy, dx, scale=inverse_std, shift=offset)
            self.channel_affine(unit, dx, scale=along_unit, add=True)
        return sums


def corrections(
    sums: tuple[Array, Array], dy: Array, inverse_std: Array, tail: Tail | None
) -> tuple[Array, Array]:
    """What the statistics' own gradients add to dx: a multiple of `unit`, and a constant."""
    factor = inverse_std / -(dy.size // dy.shape[1])
    if tail is not None:
        factor *= tail.scale
    return sums[0] * factor, sums[1] * factor
