"""The base of the forks' layers that mirror a blob."""

from pycaffe_lite.core import Blobs, Layer, Role


class Reversing(Layer):
    """Reverses the order along `axes`, which `reshape` sets."""

    roles = Role.ROUTING
    axes: tuple[int, ...]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].values.read_any()
        top[0].values.write_any(like=x)[...] = self.xp.flip(x, self.axes)

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        dy = top[0].grads.read_any()
        bottom[0].grads.write_any(like=dy)[...] = self.xp.flip(dy, self.axes)
