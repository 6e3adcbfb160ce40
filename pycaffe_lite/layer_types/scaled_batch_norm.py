"""The base of batch normalizations that have their own scale and shift."""

from collections.abc import Sequence

from pycaffe_lite.backends.operations import Affine, Operation
from pycaffe_lite.core import Array, Blob, Blobs, Layer, Shape
from pycaffe_lite.core.blob import doubles
from pycaffe_lite.layer_types.normalization import BatchNorm
from pycaffe_lite.schema import messages as pb


class ScaledBatchNorm(Layer):
    """y = scale · (x − mean) / √(variance + eps) + shift for each channel.

    Subclasses make the blobs, and say where the mean and the variance come from.
    """

    works_in_place = True

    scale: Blob
    shift: Blob
    averages: tuple[Blob, ...] = ()
    """The moving averages of the mean and the variance, if it keeps them."""
    momentum = 0.0

    def normalize_with(self, bottom: Blobs, *, batch_statistics: bool, eps: float) -> None:
        """Without batch statistics it uses the averages or, lacking those, only scale and shift."""
        spec, self.eps = pb.LayerParameter(), eps
        p = spec.batch_norm_param
        # A fraction of 0 forgets earlier batches, so the blobs hold just the statistics in use.
        p.use_global_stats, p.eps, p.moving_average_fraction = not batch_statistics, eps, 0
        self.plain, self._normalized = BatchNorm(spec), Blob()
        self.plain.setup(bottom, [self._normalized])
        self.plain.variance_sum.values.write().fill(1)
        self.plain.total_weight.values.write().fill(1)

    def is_weight(self, param: Blob) -> bool:
        return False

    @property
    def statistics(self) -> Sequence[Blob]:
        return self.averages

    def channel_affine(self) -> tuple[Array, Array] | None:
        if self.averages and not doubles(self.averages[1]).any():
            return None
        self.load_averages()
        if not (plain := self.plain.channel_affine()):
            return None
        scale, shift = doubles(self.scale).ravel(), doubles(self.shift).ravel()
        return plain[0] * scale, plain[1] * scale + shift

    def operations(self) -> Sequence[Operation]:
        self.load_averages()
        own = Affine(doubles(self.scale).ravel(), doubles(self.shift).ravel())
        return [*normalizing, own] if (normalizing := self.plain.operations()) else ()

    def unit_shape(self, param: Blob) -> Shape:
        return 1, 1, param.count, 1

    def freeze(self, positions: range) -> None:
        """Keeps the solver off those blobs, whatever their `param` blocks say."""
        params = self.spec.param
        params.extend(pb.ParamSpec() for _ in range(len(params), positions.stop))
        for position in positions:
            params[position].lr_mult = 0

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.plain.reshape(bottom, [self._normalized])
        top[0].reshape(*bottom[0].shape)

    def as_variance(self, stored: Array) -> Array:
        """From what the second moving average holds."""
        return stored

    def as_stored(self, variance: Array) -> Array:
        return variance

    def load_averages(self) -> None:
        if self.averages:
            mean, spread = (average.values.read(-1) for average in self.averages)
            self.plain.mean_sum.values.write()[...] = mean
            self.plain.variance_sum.values.write()[...] = self.as_variance(spread)

    def _update_averages(self) -> None:
        has_seen_data = self.averages[1].values.read().any()
        kept = self.momentum * has_seen_data
        mean, variance = (blob.values.read() for blob in self.plain.blobs[:2])
        for average, latest in zip(self.averages, (mean, self.as_stored(variance)), strict=True):
            values = average.values.update(-1)
            values[...] = kept * values + (1 - kept) * latest

    def _holder_of_normalized(self, top: Blobs) -> Blob:
        """The top, which is then scaled in place, if backward has no use for those values."""
        return top[0] if self.plain.frozen and not self.scale.needs_grad else self._normalized

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.load_averages()
        normalized = self._holder_of_normalized(top)
        self.plain.forward(bottom, [normalized])
        if self.averages and not self.plain.frozen:
            self._update_averages()
        x, scale = normalized.values.read_any(), self.scale.values.read(-1)
        y = top[0].values.write_any(like=x)
        self.ops.channel_affine(x, y, scale=scale, shift=self.shift.values.read(-1))

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        x, dy = self._holder_of_normalized(top).values.read_any(), top[0].grads.read_any()
        self.add_channel_sums(self.scale, dy, times=x)
        self.add_channel_sums(self.shift, dy)
        if propagate_down[0]:
            dx = self._normalized.grads.write_any(like=dy)
            self.ops.channel_affine(dy, dx, scale=self.scale.values.read(-1))
            self.plain.backward([self._normalized], propagate_down, bottom)
