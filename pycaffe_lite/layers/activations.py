"""Layers that treat each element alone."""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.core.blob import Blob, Blobs
from pycaffe_lite.core.layer import Layer, register
from pycaffe_lite.core.random import STREAM
from pycaffe_lite.errors import NetError
from pycaffe_lite.schema import messages as pb


class Elementwise(Layer):
    """Subclasses give the function and its gradient on arrays, in any memory order."""

    def apply(self, x: Array, y: Array) -> None:
        raise NotImplementedError

    def apply_grad(self, x: Array, y: Array, dy: Array, dx: Array) -> None:
        """In place, x is y and dx is dy."""
        raise NotImplementedError

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].values.read_any()
        self.apply(x, top[0].values.write_any(like=x))

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        x, y, dy = bottom[0].values.read_any(), top[0].values.read_any(), top[0].grads.read_any()
        self.apply_grad(x, y, dy, bottom[0].grads.write_any(like=dy))


@register("ReLU")
class ReLU(Elementwise):
    """y = x where x > 0, else negative_slope · x."""

    backward_reads_top = True

    @property
    def slope(self) -> float:
        return float(self.spec.relu_param.negative_slope)

    @property
    def works_in_place(self) -> bool:  # type: ignore[override]
        return self.slope >= 0  # Only then does y keep the sign of x.

    def apply(self, x: Array, y: Array) -> None:
        self.ops.relu(x, y, self.slope)

    def apply_grad(self, x: Array, y: Array, dy: Array, dx: Array) -> None:
        self.ops.relu_grad(y if self.works_in_place else x, dy, dx, self.slope)


@register("Sigmoid")
class Sigmoid(Elementwise):
    """y = 1 / (1 + e⁻ˣ)."""

    works_in_place = backward_reads_top = True

    def apply(self, x: Array, y: Array) -> None:
        with np.errstate(over="ignore"):
            y[...] = 1 / (1 + self.xp.exp(-x))

    def apply_grad(self, x: Array, y: Array, dy: Array, dx: Array) -> None:
        dx[...] = dy * y * (1 - y)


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

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.ratio = self.spec.dropout_param.dropout_ratio
        if not 0 <= self.ratio < 1:
            raise NetError(f"dropout_ratio must be at least 0 and below 1, not {self.ratio:g}")
        self.factors = Blob()

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape(*bottom[0].shape)
        self.factors.reshape(*bottom[0].shape)

    def apply(self, x: Array, y: Array) -> None:
        if self.phase == pb.TRAIN:
            kept = STREAM.bernoulli(x.size, 1 - self.ratio).reshape(x.shape)
            np.multiply(kept, np.float32(1 / (1 - self.ratio)), self.factors.values.write_on_host())
        self._mask(x, y)

    def apply_grad(self, x: Array, y: Array, dy: Array, dx: Array) -> None:
        self._mask(dy, dx)

    def _mask(self, source: Array, target: Array) -> None:
        if self.phase == pb.TRAIN:
            self.xp.multiply(source, self.factors.values.read(), out=target)
        else:
            target[...] = source
