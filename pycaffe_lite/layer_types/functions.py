"""Plain mathematical functions of each element."""

from math import inf, log
from typing import Any

from pycaffe_lite.core import Array, Blobs, NetError, Role, register
from pycaffe_lite.layer_types.activations import Elementwise


@register("AbsVal")
class AbsVal(Elementwise):
    """y = |x|."""

    def apply(self, x: Array, y: Array) -> None:
        self.xp.abs(x, out=y)

    def apply_grad(self, x: Array, y: Array, dy: Array, dx: Array) -> None:
        self.xp.multiply(dy, self.xp.sign(x), out=dx)


@register("Clip")
class Clip(Elementwise):
    """y = x, held between `min` and `max`. At those two values, the gradient still passes."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.clip_param
        if not (p.HasField("min") and p.HasField("max") and p.min <= p.max):
            raise NetError("clip_param needs a min, and a max that is no smaller")
        self.low, self.high = p.min, p.max

    def apply(self, x: Array, y: Array) -> None:
        self.xp.clip(x, self.low, self.high, out=y)

    def apply_grad(self, x: Array, y: Array, dy: Array, dx: Array) -> None:
        self.xp.multiply(dy, (self.low <= x) & (x <= self.high), out=dx)


@register("Threshold")
class Threshold(Elementwise):
    """y = 1 where x > threshold, else 0."""

    roles = Role.PER_CHANNEL | Role.SHOWS_ROUNDING
    works_in_place = True
    differentiable_bottoms = ()

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.threshold = self.spec.threshold_param.threshold

    def apply(self, x: Array, y: Array) -> None:
        y[...] = x > self.threshold


class OfAffine(Elementwise):
    """A function of z = shift + scale · x."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.scale, self.shift = self.settings.scale, self.settings.shift

    @property
    def settings(self) -> Any:
        return getattr(self.spec, f"{self.type.lower()}_param")

    def z(self, x: Array, out: Array | None = None) -> Array:
        z = self.xp.multiply(x, self.scale, out=out)
        z += self.shift
        return z


@register("Power")
class Power(OfAffine):
    """y = z ^ power."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        self.power = self.settings.power
        if self.power < 1:
            self.roles = self.roles | Role.SHOWS_ROUNDING

    def apply(self, x: Array, y: Array) -> None:
        self.z(x, out=y)
        if self.power != 1:
            y **= self.power

    def apply_grad(self, x: Array, y: Array, dy: Array, dx: Array) -> None:
        factor = self.power * self.scale
        self.xp.multiply(dy, factor, out=dx)
        if factor and self.power != 1:  # A constant has slope 0, even where z is 0.
            dx *= self.z(x) ** (self.power - 1)


class OfBase(OfAffine):
    """A function with a `base`, where −1 stands for e."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        base = self.settings.base
        if not (base == -1 or 0 < base < inf):
            raise NetError(f"base must be above 0, or -1 for e, not {base:g}")
        self.log_base = 1.0 if base == -1 else log(base)


@register("Exp")
class Exp(OfBase):
    """y = base ^ z."""

    works_in_place = backward_reads_top = True

    def apply(self, x: Array, y: Array) -> None:
        self.z(x, out=y)
        y *= self.log_base
        self.xp.exp(y, out=y)

    def apply_grad(self, x: Array, y: Array, dy: Array, dx: Array) -> None:
        self.xp.multiply(dy, y, out=dx)
        dx *= self.log_base * self.scale


@register("Log")
class Log(OfBase):
    """y = log z / log base."""

    roles = Role.PER_CHANNEL | Role.SHOWS_ROUNDING

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        if not self.log_base:
            raise NetError("there is no logarithm to base 1")

    def apply(self, x: Array, y: Array) -> None:
        self.xp.log(self.z(x, out=y), out=y)
        y /= self.log_base

    def apply_grad(self, x: Array, y: Array, dy: Array, dx: Array) -> None:
        self.xp.divide(dy, self.z(x, out=dx), out=dx)
        dx *= self.scale / self.log_base
