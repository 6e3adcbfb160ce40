"""Batch normalization: two passes over the input in each direction."""

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cuda.channels import CudaChannels
from pycaffe_lite.backends.reference.normalization import ScaledOutput


class CudaNormalization(CudaChannels):
    def channel_moments(self, x: Array) -> tuple[Array, Array]:
        mean, variance = (self.xp.empty(x.shape[1], self.dtype) for _ in range(2))
        means = self.sum_channels("partial_moments", 2, x)
        self.launch("finish_moments", len(mean), means, mean, variance)
        return mean, variance

    def normalize(
        self,
        x: Array,
        normalized: Array,
        mean: Array,
        inverse_std: Array,
        scaled: ScaledOutput | None = None,
    ) -> None:
        self.for_each_quad("normalize", x, normalized, mean, inverse_std, *_parts(scaled))

    def normalize_grad(
        self,
        dy: Array,
        dx: Array,
        normalized: Array,
        inverse_std: Array,
        frozen: bool,
        scaled: ScaledOutput | None = None,
    ) -> tuple[Array, Array]:
        y, scale, _, slope = _parts(scaled)
        sums = self.sum_channels("partial_scale_grads", 2, dy, normalized, y, slope).astype(
            self.dtype
        )
        means = None if frozen else sums, dy.shape[1] / dy.size
        self.for_each_quad(
            "normalize_grad", dy, dx, normalized, inverse_std, y, scale, slope, *means
        )
        return sums[0], sums[1]


def _parts(scaled: ScaledOutput | None) -> tuple[Array, Array, Array, float]:
    """A slope of 1 stands for no ReLU."""
    y, scale, shift, slope = scaled or (None,) * 4
    return y, scale, shift, 1 if slope is None else slope
