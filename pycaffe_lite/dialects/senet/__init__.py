"""Squeeze-and-Excitation networks: hujie-frank/SENet."""

from pycaffe_lite.core import Blobs, Layer, NetError, register


@register("Axpy")
class Axpy(Layer):
    """a · x + y for bottoms a, x and y, where a has one factor for each sample and channel."""

    num_bottoms = 3

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        a, x, y = (blob.shape for blob in bottom)
        if x != y or len(x) < 2 or a[:2] != x[:2] or set(a[2:]) - {1}:
            raise NetError(f"bottoms {a}, {x} and {y} must be (N, C) and twice (N, C, ...)")
        self._factor_shape = (*x[:2], *(1 for _ in x[2:]))
        top[0].reshape(*x)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        a, x = bottom[0].values.read(*self._factor_shape), bottom[1].values.read_any()
        result = self.xp.multiply(a, x, out=top[0].values.write_any(like=x))
        result += bottom[2].values.read_any()

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        a, x = bottom[0].values.read(*self._factor_shape), bottom[1].values.read_any()
        dz = top[0].grads.read_any()
        if propagate_down[0]:
            bottom[0].grads.write(*x.shape[:2])[...] = (dz * x).sum(tuple(range(2, x.ndim)))
        if propagate_down[1]:
            self.xp.multiply(a, dz, out=bottom[1].grads.write_any(like=dz))
        if propagate_down[2]:
            bottom[2].grads.copy(top[0].grads)
