"""Batch normalization, alone or in one go with the scaling and the ReLU that follow it."""

from typing import NamedTuple

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.reference.channels import ChannelKernels
from pycaffe_lite.backends.reference.elements import ElementKernels


class ScaledOutput(NamedTuple):
    """y = relu(normalized · scale + shift)."""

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
        self,
        x: Array,
        normalized: Array,
        mean: Array,
        inverse_std: Array,
        scaled: ScaledOutput | None = None,
    ) -> None:
        """normalized = (x − mean) · inverse_std, and then the `scaled` output, if any."""
        self.channel_affine(x, normalized, shift=-mean)
        self.channel_affine(normalized, normalized, scale=inverse_std)
        if scaled is not None:
            self.channel_affine(normalized, scaled.y, scale=scaled.scale, shift=scaled.shift)
            if scaled.slope is not None:
                self.relu(scaled.y, scaled.y, scaled.slope)

    def normalize_grad(
        self,
        dy: Array,
        dx: Array,
        normalized: Array,
        inverse_std: Array,
        frozen: bool,
        scaled: ScaledOutput | None = None,
    ) -> tuple[Array, Array]:
        """Takes dy back through the ReLU and the scaling, in place; then, calling that g, sets dx.

        dx = (g − mean(g) − normalized · mean(g · normalized)) · inverse_std. The means drop out
        if the statistics are `frozen`. Returns the gradients of a scale and of a shift.
        """
        if scaled is not None and scaled.slope is not None:
            self.relu_grad(scaled.y, dy, dy, scaled.slope)
        sums = self.channel_sums(dy, times=normalized), self.channel_sums(dy)
        if scaled is not None:
            self.channel_affine(dy, dy, scale=scaled.scale)
        if frozen:
            self.channel_affine(dy, dx, scale=inverse_std)
        else:
            along_normalized, offset = corrections(sums, dy, inverse_std, scaled)
            self.channel_affine(dy, dx, scale=inverse_std, shift=offset)
            self.channel_affine(normalized, dx, scale=along_normalized, add=True)
        return sums


def corrections(
    sums: tuple[Array, Array], dy: Array, inverse_std: Array, scaled: ScaledOutput | None
) -> tuple[Array, Array]:
    """What the statistics' own gradients add to dx: a multiple of `normalized`, and a constant."""
    factor = inverse_std / -(dy.size // dy.shape[1])
    if scaled is not None:
        factor *= scaled.scale
    return sums[0] * factor, sums[1] * factor
