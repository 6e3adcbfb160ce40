"""The box loss of Fast and Faster R-CNN."""

from pycaffe_lite.core import Array, Blobs, NetError, register
from pycaffe_lite.layer_types.losses import ElementwiseLoss


@register("SmoothL1Loss")
class SmoothL1Loss(ElementwiseLoss):
    """Σ outer · f(inner · (a − b)) / N, where f(d) = (σd)² / 2 up to |d| = 1 / σ², then linear.

    The weights `inner` and `outer` are an optional third and fourth bottom, with gradients of 0.
    """

    num_bottoms = range(2, 5)
    differentiable_bottoms = range(4)  # The layers that make the weights often read trained blobs.

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.curvature = self.spec.smooth_l1_loss_param.sigma**2
        if not self.curvature > 0:
            raise NetError("sigma must be above 0")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        for weights in bottom[2:]:
            if weights.count != bottom[0].count:
                raise NetError(f"weights {weights.shape} do not fit input {bottom[0].shape}")

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        difference, slopes, _, outer = self._terms(bottom)
        costs = slopes * (difference - slopes / (2 * self.curvature))
        top[0].values.write()[...] = (outer * costs).sum() / self.batch

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        _, slopes, inner, outer = self._terms(bottom)
        gradient = inner * outer * slopes * (top[0].grads.read() / self.batch)
        for blob, sign, propagate in zip(bottom, (1, -1, 0, 0), propagate_down, strict=False):
            if propagate:
                blob.grads.write(-1)[...] = sign * gradient

    def _terms(self, bottom: Blobs) -> tuple[Array, Array, Array, Array]:
        """d, f′(d), and the two weights."""
        a, b, inner, outer, *_ = *(blob.values.read(-1) for blob in bottom), 1, 1
        difference = inner * (a - b)
        return difference, self.xp.clip(self.curvature * difference, -1, 1), inner, outer
