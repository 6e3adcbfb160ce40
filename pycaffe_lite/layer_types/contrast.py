"""Layers that normalize each sample by its own values."""

from collections.abc import Sequence
from math import prod

from pycaffe_lite.backends import operations
from pycaffe_lite.backends.operations import Operation
from pycaffe_lite.backends.reference.lrn import Neighborhood
from pycaffe_lite.core import Array, Blob, Blobs, Layer, NetError, register
from pycaffe_lite.schema import messages as pb


@register("LRN")
class LRN(Layer):
    """y = x · (k + α · mean x²)^−β, over `local_size` channels or a square of that side.

    Within a channel, Caffe takes k to be 1, whatever the setting.
    """

    uses_only_ops = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.lrn_param
        if p.local_size % 2 == 0:
            raise NetError(f"local_size must be odd, not {p.local_size}")
        self.across_channels = pb.enum_name(p, "norm_region") == "ACROSS_CHANNELS"
        axes, k = ((1,), p.k) if self.across_channels else ((2, 3), 1.0)
        weight = p.alpha / p.local_size ** len(axes)
        self.neighborhood = Neighborhood(axes, p.local_size, k, weight, p.beta)
        self._base = Blob()

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape = bottom[0].shape
        if len(shape) != 4:
            raise NetError(f"input {shape} must have four axes")
        for blob in (top[0], self._base):
            blob.reshape(*shape)

    def operations(self) -> Sequence[Operation]:
        return [operations.LRN(self.neighborhood)]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].values.read_any()
        y, base = top[0].values.write_any(like=x), self._base.values.write_any(like=x)
        self.ops.lrn(x, y, base, self.neighborhood)

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        x, base = bottom[0].values.read_any(), self._base.values.read_any()
        dy, dx = top[0].grads.read_any(), bottom[0].grads.write_any(like=x)
        self.ops.lrn_grad(x, base, dy, dx, self.neighborhood)


@register("MVN")
class MVN(Layer):
    """y = (x − mean) / (std + eps), in each channel of a sample or `across_channels`."""

    works_in_place = backward_reads_top = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.mvn_param
        self.divides, self.eps = p.normalize_variance, p.eps
        self.axis = 1 if p.across_channels else 2
        """The first of the axes that a mean spans."""
        self._std = Blob()

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape = bottom[0].shape
        self._rows = prod(shape[: self.axis]), prod(shape[self.axis :])
        self._std.reshape(self._rows[0], 1)
        in_place = self.spec.top[0] == self.spec.bottom[0]
        top[0].reshape(*shape, *(1,) * (0 if in_place else 4 - len(shape)))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x, y = bottom[0].values.read(*self._rows), top[0].values.write(*self._rows)
        self.xp.subtract(x, self._means(x), out=y)
        if self.divides:
            y /= self.xp.sqrt(self._means(y * y), out=self._std.values.write()) + self.eps

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        """dx = (dy − mean(dy)) / (std + eps) − y · mean(dy · y) / std"""
        dy, dx = top[0].grads.read(*self._rows), bottom[0].grads.write(*self._rows)
        self.xp.subtract(dy, self._means(dy), out=dx)
        if self.divides:
            y, std = top[0].values.read(*self._rows), self._std.values.read()
            # y has mean 0, so dx serves for dy. Where std is 0, so is y.
            along_y = self._means(dx * y) / self.xp.where(std > 0, std, 1)
            dx /= std + self.eps
            dx -= y * along_y

    def _means(self, rows: Array) -> Array:
        return rows.sum(axis=1, keepdims=True) / self._rows[1]
