"""Layers that treat each element alone."""

from collections.abc import Sequence

from pycaffe_lite.backends.operations import Affine, Operation, Rectify, Reshape
from pycaffe_lite.backends.reference.elements import logistic
from pycaffe_lite.core import Array, Blob, Blobs, Layer, NetError, Role, register
from pycaffe_lite.core.blob import doubles
from pycaffe_lite.core.random import STREAM
from pycaffe_lite.schema import messages as pb


class Elementwise(Layer):
    """Subclasses give the function and its gradient on arrays, in any memory order."""

    roles = Role.PER_CHANNEL

    def apply(self, x: Array, y: Array) -> None:
        raise NotImplementedError

    def apply_grad(self, x: Array, y: Array, dy: Array, dx: Array) -> None:
        """In place, x is y and dx is dy."""
        raise NotImplementedError

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].values.read_any()
        self.apply(x, top[0].values.write_any(like=x))

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        x, y, dy = bottom[0].values.read_any(), top[0].values.read_any(), top[0].grads.read_any()
        self.apply_grad(x, y, dy, bottom[0].grads.write_any(like=dy))


@register("ReLU")
class ReLU(Elementwise):
    """y = x where x > 0, else negative_slope · x."""

    backward_reads_top = uses_only_ops = True
    fuses_as = "rectify"

    @property
    def slope(self) -> float:
        return float(self.spec.relu_param.negative_slope)

    @property
    def works_in_place(self) -> bool:  # type: ignore[override]
        return self.slope >= 0  # Only then does y keep the sign of x.

    def operations(self) -> Sequence[Operation]:
        return [Rectify(self.slope)]

    def apply(self, x: Array, y: Array) -> None:
        self.ops.relu(x, y, self.slope)

    def apply_grad(self, x: Array, y: Array, dy: Array, dx: Array) -> None:
        self.ops.relu_grad(y if self.works_in_place else x, dy, dx, self.slope)


@register("PReLU")
class PReLU(Elementwise):
    """ReLU with a learned negative slope for each channel, or one for all. It starts at 0.25."""

    uses_only_ops = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.prelu_param
        filler = p.filler if p.HasField("filler") else pb.FillerParameter(value=0.25)
        self.slopes = self.add_param(() if p.channel_shared else (bottom[0].around(1)[1],), filler)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape = bottom[0].shape
        if self.slopes.shape not in ((), (bottom[0].around(1)[1],)):
            raise NetError(f"input {shape} must have {self.slopes.count} channels")
        top[0].reshape(*shape)

    def operations(self) -> Sequence[Operation]:
        return [Rectify(doubles(self.slopes))]

    def apply(self, x: Array, y: Array) -> None:
        self.ops.prelu(x, y, self.slopes.values.read(-1))

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        x, dy = bottom[0].values.read_any(), top[0].grads.read_any()
        dx = bottom[0].grads.write_any(like=dy) if propagate_down[0] else None
        sums = self.ops.prelu_grad(x, dy, dx, self.slopes.values.read(-1))
        if self.slopes.needs_grad:
            self.ops.plain(_add_sums, sums, self.slopes.grads.update(-1))


def _add_sums(by_channel: Array, grad: Array) -> None:
    grad += by_channel.reshape(len(grad), -1).sum(axis=1)


@register("ELU")
class ELU(Elementwise):
    """y = x where x > 0, else alpha · (eˣ − 1)."""

    backward_reads_top = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.alpha = self.spec.elu_param.alpha

    def apply(self, x: Array, y: Array) -> None:
        y[...] = self.xp.maximum(x, 0) + self.alpha * self.xp.expm1(self.xp.minimum(x, 0))

    def apply_grad(self, x: Array, y: Array, dy: Array, dx: Array) -> None:
        dx[...] = self.xp.where(x > 0, dy, dy * (y + self.alpha))


@register("Sigmoid")
class Sigmoid(Elementwise):
    """y = 1 / (1 + e⁻ˣ)."""

    works_in_place = backward_reads_top = True

    def apply(self, x: Array, y: Array) -> None:
        y[...] = logistic(self.xp, x)

    def apply_grad(self, x: Array, y: Array, dy: Array, dx: Array) -> None:
        dx[...] = dy * y * (1 - y)


@register("Swish")
class Swish(Elementwise):
    """y = x · σ(beta · x)."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.beta = self.spec.swish_param.beta

    def apply(self, x: Array, y: Array) -> None:
        self.xp.multiply(x, logistic(self.xp, self.beta * x), out=y)

    def apply_grad(self, x: Array, y: Array, dy: Array, dx: Array) -> None:
        gate = logistic(self.xp, self.beta * x)
        dx[...] = dy * gate * (1 + self.beta * x * (1 - gate))


@register("BNLL")
class BNLL(Elementwise):
    """y = log(1 + eˣ)."""

    def apply(self, x: Array, y: Array) -> None:
        self.xp.logaddexp(x, 0, out=y)

    def apply_grad(self, x: Array, y: Array, dy: Array, dx: Array) -> None:
        self.xp.multiply(dy, logistic(self.xp, x), out=dx)


@register("TanH")
class TanH(Elementwise):
    """y = tanh x."""

    works_in_place = backward_reads_top = True

    def apply(self, x: Array, y: Array) -> None:
        self.xp.tanh(x, out=y)

    def apply_grad(self, x: Array, y: Array, dy: Array, dx: Array) -> None:
        dx[...] = dy * (1 - y * y)


@register("Dropout")
class Dropout(Elementwise):
    """Zeroes each element with chance `dropout_ratio`, and scales the rest to keep the mean.

    In TEST it changes nothing.
    """

    works_in_place = True
    roles = Role.PER_CHANNEL | Role.ROUTING | Role.IDENTITY

    @property
    def drops(self) -> bool:
        return self.phase == pb.TRAIN

    def inference_spec(self, freeze_statistics: bool) -> pb.LayerParameter:
        spec = super().inference_spec(freeze_statistics)
        if Role.IDENTITY in self.roles:
            spec.ClearField("dropout_param")
        return spec

    def recalibration_spec(self) -> pb.LayerParameter:
        (spec := pb.copy_of(self.spec)).phase = pb.TEST
        return spec

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.ratio = self.spec.dropout_param.dropout_ratio
        if not 0 <= self.ratio < 1:
            raise NetError(f"dropout_ratio must be at least 0 and below 1, not {self.ratio:g}")
        self.train_scale, self.test_scale = 1 / (1 - self.ratio), 1.0
        self.factors = Blob()
        self.needs_host = self.drops

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape(*bottom[0].shape)
        self.factors.reshape(*bottom[0].shape)

    def operations(self) -> Sequence[Operation]:
        return [Reshape()] if self.test_scale == 1 else [Affine(self.test_scale)]

    def apply(self, x: Array, y: Array) -> None:
        if self.drops:
            drawn = self.factors.values.write()
            self.ops.draw_dropout(STREAM, 1 - self.ratio, self.train_scale, drawn)
            if not x.flags.c_contiguous:  # Multiplying arrays of different orders is slow.
                drawn = drawn.copy()
                self.ops.copy(drawn, self.factors.values.write_any(like=x))
        self._mask(x, y)

    def apply_grad(self, x: Array, y: Array, dy: Array, dx: Array) -> None:
        self._mask(dy, dx)

    def _mask(self, source: Array, target: Array) -> None:
        factors = self.factors.values.read_any() if self.drops else self.test_scale
        self.xp.multiply(source, factors, out=target)
