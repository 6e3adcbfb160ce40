"""Batch normalization: three passes over the input forward, and two backward."""

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cuda.channels import CudaChannels, folded, lanes_for
from pycaffe_lite.backends.reference.normalization import ScaledOutput


class CudaNormalization(CudaChannels):
    def channel_moments(self, x: Array) -> tuple[Array, Array]:
        outer, channels, inner = sizes = folded(x)
        mean, lanes = self.channel_sums(x) / (outer * inner), lanes_for(outer * inner)
        sums = self.xp.empty((channels, lanes), self.dtype)
        self.launch("partial_deviations", sums.size, x, mean, sums, *sizes, lanes)
        return mean, self.join_lanes(sums) / (outer * inner)

    def normalize(
        self,
        x: Array,
        normalized: Array,
        mean: Array,
        inverse_std: Array,
        scaled: ScaledOutput | None = None,
    ) -> None:
        self.launch(
            "normalize", x.size, x, normalized, mean, inverse_std, *_parts(scaled), *folded(x)[1:]
        )

    def normalize_grad(
        self,
        dy: Array,
        dx: Array,
        normalized: Array,
        inverse_std: Array,
        frozen: bool,
        scaled: ScaledOutput | None = None,
    ) -> tuple[Array, Array]:
        (outer, channels, inner), (y, scale, _, slope) = folded(dy), _parts(scaled)
        lanes = lanes_for(outer * inner)
        sums = self.xp.empty((2 * channels, lanes), self.dtype)
        sizes = outer, channels, inner, lanes
        self.launch("partial_scale_grads", channels * lanes, dy, normalized, y, slope, sums, *sizes)
        sums = self.join_lanes(sums)
        means = None if frozen else sums, 1 / (outer * inner)
        arrays = dy, dx, normalized, inverse_std, y, scale
        self.launch("normalize_grad", dy.size, *arrays, slope, *means, channels, inner)
        return sums[:channels], sums[channels:]


def _parts(scaled: ScaledOutput | None) -> tuple[Array, Array, Array, float]:
    """A slope of 1 stands for no ReLU."""
    y, scale, shift, slope = scaled or (None,) * 4
    return y, scale, shift, 1 if slope is None else slope
