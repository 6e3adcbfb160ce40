"""A cross-entropy in which the few edge pixels count as much as all the others."""

from pycaffe_lite.core import Array, Blobs, NetError, register
from pycaffe_lite.layer_types import entropy_losses


@register("SigmoidCrossEntropyLoss")
class SigmoidCrossEntropyLoss(entropy_losses.SigmoidCrossEntropyLoss):
    """In each image, targets of 1 are weighted by the share of 0s, and 0s by the share of 1s.

    Other targets do not count.
    """

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        if self.spec.loss_param.ListFields():
            raise NetError(
                "HED's class-balanced loss takes no loss_param; "
                'for Caffe\'s own, add fork: "bvlc" to the layer'
            )

    def weighted(self, terms: Array, target: Array, counted: Array) -> Array:
        xp, target = self.xp, target.reshape(self.batch, -1)
        is_one, is_zero = target == 1, target == 0
        ones, zeros = (each.sum(1, keepdims=True) for each in (is_one, is_zero))
        shares = (is_one * zeros + is_zero * ones) / xp.maximum(1, ones + zeros)
        return terms * shares.astype(terms.dtype).ravel()
