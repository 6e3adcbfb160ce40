"""Loss layers. Each has a scalar top, whose gradient is its loss weight."""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.core.blob import Blob, Blobs
from pycaffe_lite.core.layer import ONE_OR_TWO, Layer, register
from pycaffe_lite.errors import NetError
from pycaffe_lite.layers.labels import Labels
from pycaffe_lite.layers.softmax import softmax, softmax_grad
from pycaffe_lite.schema import messages as pb

_SMALLEST_PROBABILITY = float(np.finfo(np.float32).tiny)


class Loss(Layer):
    num_bottoms = 2
    is_loss = True

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        first, second = bottom[0].shape, bottom[1].shape
        if not first or first[:1] != second[:1]:
            raise NetError(f"its bottoms must have one batch size, not shapes {first} and {second}")
        top[0].reshape()


@register("SoftmaxWithLoss")
class SoftmaxWithLoss(Loss):
    """−Σ log softmax(x)[label] / Z, with Z chosen by `normalization`.

    An optional second top gets the probabilities.
    """

    num_tops = ONE_OR_TWO

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.loss_param
        self.normalization = pb.enum_name(p, "normalization")
        if p.HasField("normalize") and not p.HasField("normalization"):
            self.normalization = "VALID" if p.normalize else "BATCH_SIZE"
        self.probabilities = Blob()

    def differentiable(self, bottom_index: int) -> bool:
        return bottom_index == 0

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.labels = Labels(bottom, self.spec.softmax_param.axis, self.spec.loss_param)
        self.probabilities.reshape(*self.labels.folded)
        top[0].reshape()
        if len(top) > 1:
            top[1].reshape(*bottom[0].shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        xp, p = self.xp, self.probabilities.values.write()
        softmax(xp, bottom[0].values.read(*p.shape), 1, p)
        classes, counted = self.labels.read(xp)
        chosen = xp.maximum(xp.take_along_axis(p, classes, 1), _SMALLEST_PROBABILITY)
        top[0].values.write()[...] = (-xp.log(chosen) * counted).sum() / self._divisor(counted)
        if len(top) > 1:
            top[1].values.write(*p.shape)[...] = p

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        p, (classes, counted) = self.probabilities.values.read(), self.labels.read(self.xp)
        dx = bottom[0].grads.write(*p.shape)
        dx[...] = p - (self.xp.arange(self.labels.classes)[:, None] == classes)
        dx *= counted * (top[0].grads.read() / self._divisor(counted))
        if len(top) > 1:
            dx += softmax_grad(p, top[1].grads.read(*p.shape), 1)

    def _divisor(self, counted: Array) -> int:
        if self.normalization == "VALID":
            return max(1, int(self.xp.count_nonzero(counted)))
        sizes = {"FULL": counted.size, "BATCH_SIZE": self.labels.outer, "NONE": 1}
        return max(1, int(sizes[self.normalization]))


@register("EuclideanLoss")
class EuclideanLoss(Loss):
    """Σ(a − b)² / 2N, for a batch of N."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        if bottom[0].count != bottom[1].count or not bottom[0].count:
            raise NetError(f"it cannot compare shapes {bottom[0].shape} and {bottom[1].shape}")

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        squares = self._difference(bottom) ** 2
        top[0].values.write()[...] = squares.sum() / (2 * bottom[0].shape[0])

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        gradient = self._difference(bottom) * (top[0].grads.read() / bottom[0].shape[0])
        for blob, sign, propagate in zip(bottom, (1, -1), propagate_down, strict=True):
            if propagate:
                blob.grads.write(-1)[...] = sign * gradient

    @staticmethod
    def _difference(bottom: Blobs) -> Array:
        return bottom[0].values.read(-1) - bottom[1].values.read(-1)
