"""Batch normalization with its own scale and shift, as three forks have it."""

from collections.abc import Sequence

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.core.blob import Blob, Blobs
from pycaffe_lite.core.layer import Layer
from pycaffe_lite.core.registry import register
from pycaffe_lite.errors import NetError
from pycaffe_lite.layer_types.normalization import BatchNorm, doubles
from pycaffe_lite.schema import messages as pb

SEGNET_EPS, NVIDIA_MIN_EPS = 1e-9, 1e-5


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
        spec = pb.LayerParameter()
        p = spec.batch_norm_param
        # With no memory, its blobs hold just the statistics in use.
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

    def load_averages(self) -> None:
        for average, used in zip(self.averages, self.plain.blobs, strict=False):
            used.values.write()[...] = average.values.read(-1)

    def _update_averages(self) -> None:
        has_seen_data = self.averages[1].values.read().any()
        kept = self.momentum * has_seen_data
        for average, used in zip(self.averages, self.plain.blobs, strict=False):
            values = average.values.update(-1)
            values[...] = kept * values + (1 - kept) * used.values.read()

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.load_averages()
        self.plain.forward(bottom, [self._normalized])
        if self.averages and not self.plain.frozen:
            self._update_averages()
        x, scale = self._normalized.values.read_any(), self.scale.values.read(-1)
        y = top[0].values.write_any(like=x)
        self.ops.channel_affine(x, y, scale=scale, shift=self.shift.values.read(-1))

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        x, dy = self._normalized.values.read_any(), top[0].grads.read_any()
        if self.scale.needs_grad:
            self.scale.grads.update(-1)[...] += self.ops.channel_sums(dy, times=x)
        if self.shift.needs_grad:
            self.shift.grads.update(-1)[...] += self.ops.channel_sums(dy)
        if propagate_down[0]:
            dx = self._normalized.grads.write_any(like=dy)
            self.ops.channel_affine(dy, dx, scale=self.scale.values.read(-1))
            self.plain.backward([self._normalized], propagate_down, bottom)


@register("BN")
class BN(ScaledBatchNorm):
    """SegNet's layer or PSPNet's, by its fields. All blobs are (1, C, 1, 1).

    SegNet's are scale and shift. It uses the batch's statistics in both phases, or under
    `bn_mode: INFERENCE` none. PSPNet's are scale, shift, mean and variance.
    """

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p, shape = self.spec.bn_param, (1, bottom[0].around(1)[1], 1, 1)
        if p.HasField("bn_mode") == p.HasField("frozen"):
            raise NetError(
                "SegNet and PSPNet each have a BN layer, and bn_param does not show which this is; "
                "give either SegNet's fields, such as bn_mode, or PSPNet's, such as frozen"
            )
        if p.HasField("bn_mode"):
            self.scale = self.add_param(shape, p.scale_filler)
            self.shift = self.add_param(shape, p.shift_filler)
            learns = pb.enum_name(p, "bn_mode") == "LEARN"
            self.normalize_with(bottom, batch_statistics=learns, eps=SEGNET_EPS if learns else 0)
            return
        self.scale = self.add_param(shape, p.slope_filler)
        self.shift = self.add_param(shape, p.bias_filler)
        first_variance = pb.FillerParameter(value=float(p.frozen))
        self.averages = self.add_param(shape), self.add_param(shape, first_variance)
        self.momentum = p.momentum
        self.freeze(range(0 if p.frozen else 2, 4))
        learns = self.phase == pb.TRAIN and not p.frozen
        self.normalize_with(bottom, batch_statistics=learns, eps=p.eps)


@register("BatchNormScale")
class BatchNormScale(ScaledBatchNorm):
    """NVIDIA's BatchNorm with `scale_bias`: mean, variance, an unused number, scale and shift."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p, shape = self.spec.batch_norm_param, (bottom[0].around(1)[1],)
        ones = pb.FillerParameter(value=1)
        self.averages = self.add_param(shape), self.add_param(shape)
        self.add_param((1,), ones)
        self.scale = self.add_param(shape, p.scale_filler if p.HasField("scale_filler") else ones)
        self.shift = self.add_param(shape, p.bias_filler)
        self.momentum = p.moving_average_fraction
        self.freeze(range(3))
        learns = self.phase == pb.TRAIN and not p.use_global_stats
        self.normalize_with(bottom, batch_statistics=learns, eps=max(p.eps, NVIDIA_MIN_EPS))
