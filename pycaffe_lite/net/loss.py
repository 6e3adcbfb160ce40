"""A layer's share of the loss."""

from pycaffe_lite.core import Array, Blob, Shape
from pycaffe_lite.graph import Op


class WeightedTops:
    """The tops with a loss weight. As in Caffe, it is kept in their `diff`, for scripts to edit."""

    def __init__(self, op: Op, top: list[Blob]) -> None:
        pairs = zip(top, op.tops, strict=True)
        self._weights = [(blob, value.loss_weight) for blob, value in pairs if value.loss_weight]
        self._is_overwritten = bool(op.in_place)
        self._shapes: list[Shape] = []

    def restore_weights(self) -> None:
        """Writes the weights again only if a reshape or an in-place backward has lost them."""
        shapes = [blob.shape for blob, _ in self._weights]
        if shapes != self._shapes or self._is_overwritten:
            self._shapes = shapes
            for blob, weight in self._weights:
                blob.grads.write().fill(weight)

    def loss(self) -> Array | float:
        if not self._weights:
            return 0.0
        self.restore_weights()
        return sum((blob.values.read() * blob.grads.read()).sum() for blob, _ in self._weights)
