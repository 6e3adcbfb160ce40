"""BatchNorm, and the Scale and Bias layers that follow it."""

from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from pycaffe_lite.backends.operations import Affine, Operation
from pycaffe_lite.backends.reference.normalization import ScaledOutput
from pycaffe_lite.core import ONE_OR_TWO, Array, Blob, Blobs, Layer, NetError, Role, register
from pycaffe_lite.core.blob import doubles
from pycaffe_lite.core.storage import Buffer
from pycaffe_lite.schema import messages as pb

_FARTHEST_MEAN = 1000
"""In standard deviations."""


@register("BatchNorm")
class BatchNorm(Layer):
    """y = (x − mean) / √(variance + eps) for each channel, with no learned scale or shift.

    TRAIN uses the batch's statistics, and adds them to three blobs: a decaying sum of means, one
    of variances, and the total weight of those sums. TEST uses the blobs.
    """

    learns = False
    works_in_place = backward_reads_top = uses_only_ops = True
    fuses_as = "normalize"

    def __init__(self, spec: pb.LayerParameter, defined_in: Path | None = None) -> None:
        super().__init__(spec, defined_in)
        p, in_test = spec.batch_norm_param, spec.phase == pb.TEST
        self.frozen: bool = p.use_global_stats if p.HasField("use_global_stats") else in_test
        self.roles = Role.PER_CHANNEL | (Role.NONE if self.frozen else Role.BATCH_STATISTICS)

    def inference_spec(self, freeze_statistics: bool) -> pb.LayerParameter:
        spec = super().inference_spec(freeze_statistics)
        spec.batch_norm_param.use_global_stats = freeze_statistics or self.frozen
        spec.batch_norm_param.ClearField("moving_average_fraction")
        return spec

    def recalibration_spec(self) -> pb.LayerParameter:
        """A moving_average_fraction of 1 forgets no batch, so the blobs become plain sums."""
        p = (spec := pb.copy_of(self.spec)).batch_norm_param
        p.use_global_stats, p.moving_average_fraction = False, 1
        return spec

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.batch_norm_param
        self.fraction, self.eps = p.moving_average_fraction, p.eps
        self.channels = bottom[0].shape[bottom[0].canonical_axis(1)]
        self.mean_sum, self.variance_sum = (self.add_param((self.channels,)) for _ in range(2))
        self.total_weight = self.add_param((1,))
        self.inverse_std = Blob((self.channels,))

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape = bottom[0].shape
        if shape[1:2] != (self.channels,) or not bottom[0].count:
            raise NetError(f"input {shape} must have values in {self.channels} channels")
        top[0].reshape(*shape)

    def check_values(self) -> None:
        """Only a file or a script sets a weight of 0, so blobs on a GPU need no check."""
        if not (self.frozen and any(blob.values.storage.is_fresh_on_host for blob in self.blobs)):
            return
        *sums, weight = (blob.values for blob in self.blobs[:3])
        if not weight.read_on_host().any() and any(part.read_on_host().any() for part in sums):
            raise NetError(
                "it has statistics, but their weight, the third blob, is 0, which would discard "
                "them; set that to 1 if the first two blobs are the mean and the variance"
            )

    def channel_affine(self) -> tuple[Array, Array] | None:
        mean_sum, variance_sum, weight = map(doubles, self.slots)
        if not (self.frozen and weight[0] and (variance_sum / weight + self.eps > 0).all()):
            return None
        scale = 1 / np.sqrt(variance_sum / weight + self.eps)
        return scale, -mean_sum / weight * scale

    def operations(self) -> Sequence[Operation]:
        if not self.frozen:
            return ()
        mean, variance = self._averages(*(blob.values.read() for blob in self.slots))
        scale = 1 / np.sqrt(variance.astype(np.float64) + self.eps)
        # One multiply-add would lose the digits of inputs that lie close to a distant mean.
        return () if (abs(mean * scale) > _FARTHEST_MEAN).any() else [Affine(scale, -mean * scale)]

    def _averages(self, mean_sum: Array, variance_sum: Array, weight: Array) -> tuple[Array, Array]:
        """The stored mean and variance: zeros until the layer has seen data."""
        factor = (weight != 0) / self.xp.where(weight == 0, 1, weight)
        return mean_sum * factor, variance_sum * factor

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].values.read_any()
        self.normalize(x, top[0].values.write_any(like=x))

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        dy = top[0].grads.read_any()
        dx = bottom[0].grads.write_any(like=dy)
        if self.frozen:  # Then nothing needs the sums over dy.
            self.ops.channel_affine(dy, dx, scale=self.inverse_std.values.read())
        else:
            self.normalize_grad(dy, dx, top[0].values.read_any())

    def normalize(self, x: Array, y: Array, scaled: ScaledOutput | None = None) -> None:
        if self.frozen:
            stored = [blob.values.read() for blob in self.slots]
            mean, variance = self.ops.plain(self._averages, *stored)
        else:
            mean, variance = self.ops.channel_moments(x)
            sums = [blob.values.update() for blob in self.slots]
            self.ops.plain(self._learn, mean, variance, x.size // self.channels, sums)
        inverse_std = self.inverse_std.values.write()
        self.ops.plain(self._invert, variance, inverse_std)
        self.ops.normalize(x, y, mean, inverse_std, scaled)

    def normalize_grad(
        self, dy: Array, dx: Array, y: Array, scaled: ScaledOutput | None = None
    ) -> tuple[Array, Array]:
        inverse_std = self.inverse_std.values.read()
        return self.ops.normalize_grad(dy, dx, y, inverse_std, self.frozen, scaled)

    def _learn(self, mean: Array, variance: Array, samples: int, sums: Sequence[Array]) -> None:
        unbiased = variance * (samples / max(1, samples - 1))
        for total, new in zip(sums, (mean, unbiased, 1), strict=True):
            total[...] = self.fraction * total + new

    def _invert(self, variance: Array, inverse_std: Array) -> None:
        inverse_std[...] = 1 / self.xp.sqrt(variance + self.eps)


class Broadcast(Layer):
    """Combines x with a smaller operand, which is lined up against it from `axis` on.

    The operand is the second bottom or, without one, a parameter that spans `num_axes` axes.
    """

    num_bottoms = ONE_OR_TWO

    def add_operand(self, bottom: Blobs, p: Any, start: float) -> None:
        self._given_axis = p.axis
        self.weight = None
        if len(bottom) == 1:
            following = bottom[0].shape[bottom[0].canonical_axis(p.axis) :]
            if not -1 <= p.num_axes <= len(following):
                raise NetError(f"num_axes {p.num_axes} does not fit input {bottom[0].shape}")
            filler = p.filler if p.HasField("filler") else pb.FillerParameter(value=start)
            self.weight = self.add_param(
                following[: None if p.num_axes < 0 else p.num_axes], filler
            )

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape, span = bottom[0].shape, self._operand(bottom).shape
        self.axis = bottom[0].canonical_axis(self._given_axis) if span else 0
        if shape[self.axis : self.axis + len(span)] != span:
            raise NetError(
                f"a {self.type.lower()} of shape {span} does not fit input {shape} "
                f"at axis {self.axis}"
            )
        self.per_channel = self.axis == 1 and len(span) == 1
        self._folded = prod(shape[: self.axis]), prod(span), prod(shape[self.axis + len(span) :])
        top[0].reshape(*shape)

    def channel_places(self, places: Array, index: int, bottom: Blobs, top: Blobs) -> Array | None:
        return places if self.weight and self.per_channel else None

    def _operand(self, bottom: Blobs) -> Blob:
        return self.weight or bottom[1]

    def _operand_grad(
        self, bottom: Blobs, propagate_down: list[bool], dy: Array, times: Array | None = None
    ) -> None:
        self.add_channel_sums(self.weight, dy, times)
        if self.weight is None and propagate_down[1]:
            self.ops.copy(self.ops.channel_sums(dy, times), bottom[1].grads.write(-1))

    def _read(self, buffer: Buffer) -> Array:
        return buffer.read_any() if self.per_channel else buffer.read(*self._folded)

    def _write(self, buffer: Buffer, like: Array) -> Array:
        return buffer.write_any(like) if self.per_channel else buffer.write(*self._folded)


@register("Scale")
class Scale(Broadcast):
    """y = x · s + b. s is the operand, and starts at 1; b is optional, and shaped like s."""

    uses_only_ops = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.scale_param
        self.add_operand(bottom, p, start=1)
        shape = self._operand(bottom).shape
        self.bias = self.add_param(shape, p.bias_filler) if p.bias_term else None

    @property
    def fuses_as(self) -> str | None:  # type: ignore[override]
        # A negative axis may name another after a reshape.
        return "scale" if self.weight and self.per_channel and self._given_axis == 1 else None

    def channel_affine(self) -> tuple[Array, Array] | None:
        if not (self.weight and self.per_channel):
            return None
        return doubles(self.weight), doubles(self.bias) if self.bias else 0

    def operations(self) -> Sequence[Operation]:
        return [Affine(*terms)] if (terms := self.channel_affine()) else ()

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        if self.bias is not None and self.bias.shape != (span := self._operand(bottom).shape):
            raise NetError(f"the scale has shape {span}, but the bias has {self.bias.shape}")

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x = self._read(bottom[0].values)
        self.ops.channel_affine(
            x,
            self._write(top[0].values, like=x),
            scale=self._operand(bottom).values.read(-1),
            shift=self.bias.values.read(-1) if self.bias else None,
        )

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        x, dy = self._read(bottom[0].values), self._read(top[0].grads)
        self.add_channel_sums(self.bias, dy)
        self._operand_grad(bottom, propagate_down, dy, times=x)
        if propagate_down[0]:
            scale = self._operand(bottom).values.read(-1)
            self.ops.channel_affine(dy, self._write(bottom[0].grads, like=dy), scale=scale)


@register("Bias")
class Bias(Broadcast):
    """y = x + b. b is the operand, and starts at 0."""

    works_in_place = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.add_operand(bottom, self.spec.bias_param, start=0)

    def channel_affine(self) -> tuple[Array, Array] | None:
        if not (self.weight and self.per_channel):
            return None
        return np.ones(self.weight.shape), doubles(self.weight)

    def operations(self) -> Sequence[Operation]:
        return [Affine(*terms)] if (terms := self.channel_affine()) else ()

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x, shift = self._read(bottom[0].values), self._operand(bottom).values.read(-1)
        self.ops.channel_affine(x, self._write(top[0].values, like=x), shift=shift)

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        self._operand_grad(bottom, propagate_down, self._read(top[0].grads))
        if propagate_down[0]:
            bottom[0].grads.copy(top[0].grads)
