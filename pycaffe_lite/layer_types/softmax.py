"""Softmax."""

from collections.abc import Sequence

from pycaffe_lite.backends import operations
from pycaffe_lite.backends.arrays import Array, ArrayModule
from pycaffe_lite.backends.operations import Operation
from pycaffe_lite.core import Blobs, Layer, NetError, Role, register


@register("Softmax")
class Softmax(Layer):
    """y = eˣ / Σeˣ along one axis."""

    roles = Role.PROBABILITIES
    works_in_place = backward_reads_top = True

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.axis = bottom[0].canonical_axis(self.spec.softmax_param.axis)
        if not bottom[0].shape[self.axis]:
            raise NetError(f"input {bottom[0].shape} has no classes")
        top[0].reshape(*bottom[0].shape)

    def operations(self) -> Sequence[Operation]:
        return [operations.Softmax(self.axis)]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].values.read_any()
        softmax(self.xp, x, self.axis, top[0].values.write_any(like=x))

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        y, dy = top[0].values.read_any(), top[0].grads.read_any()
        bottom[0].grads.write_any(like=dy)[...] = softmax_grad(y, dy, self.axis)


def softmax(xp: ArrayModule, x: Array, axis: int, y: Array) -> None:
    xp.subtract(x, x.max(axis, keepdims=True), out=y)
    xp.exp(y, out=y)
    y /= y.sum(axis, keepdims=True)


def softmax_grad(y: Array, dy: Array, axis: int) -> Array:
    return y * (dy - (dy * y).sum(axis, keepdims=True))
