"""The activations of MobileNetV2 and YOLOv4."""

from pycaffe_lite.backends.reference.elements import logistic
from pycaffe_lite.core import Array, register
from pycaffe_lite.layer_types.activations import Elementwise, ReLU

CEILING = 6


@register("ReLU6")
class ReLU6(ReLU):
    """ReLU, held to at most 6. At 6 itself, no gradient passes."""

    settings_field = "relu6_param"

    @property
    def slope(self) -> float:
        return float(self.spec.relu6_param.negative_slope)

    def apply(self, x: Array, y: Array) -> None:
        super().apply(x, y)
        self.xp.minimum(y, CEILING, out=y)

    def apply_grad(self, x: Array, y: Array, dy: Array, dx: Array) -> None:
        super().apply_grad(x, y, dy, dx)
        dx *= y < CEILING


@register("Mish")
class Mish(Elementwise):
    """y = x · tanh(log(1 + eˣ))."""

    def apply(self, x: Array, y: Array) -> None:
        self.xp.multiply(x, self._gate(x), out=y)

    def apply_grad(self, x: Array, y: Array, dy: Array, dx: Array) -> None:
        gate = self._gate(x)
        self.xp.multiply(dy, gate + x * (1 - gate * gate) * logistic(self.xp, x), out=dx)

    def _gate(self, x: Array) -> Array:
        """tanh(log(1 + e)) is n / (n + 2), with n = e · (e + 2). From x = 20 on, it is 1."""
        e = self.xp.exp(self.xp.minimum(x, 20))
        n = e * (e + 2)
        return n / (n + 2)
