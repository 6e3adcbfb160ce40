"""DetectNet's loss on box corners."""

from pycaffe_lite.core import Blobs, register
from pycaffe_lite.layer_types.losses import ElementwiseLoss


@register("L1Loss")
class L1Loss(ElementwiseLoss):
    """Σ|a − b| / N."""

    differentiable_bottoms = (0, 1)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        a, b = (blob.values.read(-1) for blob in bottom)
        top[0].values.write()[...] = abs(a - b).sum() / self.batch

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        a, b = (blob.values.read(-1) for blob in bottom)
        gradient = self.xp.sign(a - b) * (top[0].grads.read() / self.batch)
        for blob, sign, propagate in zip(bottom, (1, -1), propagate_down, strict=True):
            if propagate:
                blob.grads.write(-1)[...] = sign * gradient
