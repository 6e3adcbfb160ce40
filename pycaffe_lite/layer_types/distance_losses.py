"""Losses that measure a distance, to a target or past a margin. N is the batch size."""

from pycaffe_lite.core import Array, Blobs, NetError, register
from pycaffe_lite.layer_types.labels import Labelled, Labels
from pycaffe_lite.layer_types.losses import ElementwiseLoss, Loss
from pycaffe_lite.schema import messages as pb

DISTANCE_GUARD = 1e-4
"""Added to a distance before dividing by it."""


@register("EuclideanLoss")
class EuclideanLoss(ElementwiseLoss):
    """Σ(a − b)² / 2N."""

    differentiable_bottoms = (0, 1)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        costs, _ = self.costs(self._difference(bottom), bottom)
        top[0].values.write()[...] = costs.sum() / (2 * self.batch)

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        difference = self._difference(bottom)
        _, slopes = self.costs(difference, bottom)
        gradient = difference * (slopes * top[0].grads.read() / self.batch)
        for blob, sign, propagate in zip(bottom, (1, -1), propagate_down, strict=False):
            if propagate:
                blob.grads.write(self.batch, -1)[...] = sign * gradient

    def costs(self, difference: Array, bottom: Blobs) -> tuple[Array, Array]:
        """Each pair's cost, and its derivative with respect to their squared distance."""
        return (difference**2).sum(1, keepdims=True), 1

    def _difference(self, bottom: Blobs) -> Array:
        return bottom[0].values.read(self.batch, -1) - bottom[1].values.read(self.batch, -1)


@register("ContrastiveLoss")
class ContrastiveLoss(EuclideanLoss):
    """Σ cost / 2N. A pair at distance d costs d², unless the third bottom is 0 for it.

    Then it costs max(margin − d, 0)², or max(margin − d², 0) under `legacy_version`.
    """

    num_bottoms = 3

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        if bottom[2].count != self.batch:
            raise NetError(f"{self.batch} pairs need one label each, not shape {bottom[2].shape}")

    def costs(self, difference: Array, bottom: Blobs) -> tuple[Array, Array]:
        xp, p = self.xp, self.spec.contrastive_loss_param
        squares, _ = super().costs(difference, bottom)
        if p.legacy_version:
            costs = xp.maximum(p.margin - squares, 0)
            slopes = -xp.sign(costs)
        else:
            distances = xp.sqrt(squares)
            shortfalls = xp.maximum(p.margin - distances, 0)
            costs, slopes = shortfalls**2, -shortfalls / (distances + DISTANCE_GUARD)
        alike = xp.trunc(bottom[2].values.read(-1, 1)) != 0
        return xp.where(alike, squares, costs), xp.where(alike, 1, slopes)


@register("HingeLoss")
class HingeLoss(Loss, Labelled):
    """Σ max(0, 1 − s·x) / N, with s = 1 for the label's class and −1 for the others.

    Under `norm: L2`, each term is squared.
    """

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        self.labels = Labels(bottom)
        self.squared = pb.enum_name(self.spec.hinge_loss_param, "norm") == "L2"

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        shortfalls, _ = self._shortfalls(bottom)
        costs = shortfalls**2 if self.squared else shortfalls
        top[0].values.write()[...] = costs.sum() / self.batch

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        shortfalls, own = self._shortfalls(bottom)
        slopes = 2 * shortfalls if self.squared else self.xp.sign(shortfalls)
        slopes *= top[0].grads.read() / self.batch
        bottom[0].grads.write(*self.labels.folded)[...] = self.xp.where(own, -slopes, slopes)

    def _shortfalls(self, bottom: Blobs) -> tuple[Array, Array]:
        """How far each score is from clearing the margin, and which are the labels' own."""
        xp, x = self.xp, bottom[0].values.read(*self.labels.folded)
        own = self.labels.one_hot(xp, self.labels.read(xp)[0])
        return xp.maximum(1 + xp.where(own, -x, x), 0), own
