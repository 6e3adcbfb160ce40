"""Online mining of hard examples: losses for each region, and the choice of the worst regions."""

import numpy as np

from pycaffe_lite.core import ONE_OR_TWO, Array, Blobs, Layer, NetError, Role, register
from pycaffe_lite.core.layer import describe
from pycaffe_lite.layer_types.entropy_losses import NormalizedLoss, SoftmaxWithLoss
from pycaffe_lite.layer_types.losses import ElementwiseLoss
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.upgrade import NET_UPGRADES


def refuse_fixed_divisors(net: pb.NetParameter) -> None:
    """Only the two losses here know PRE_FIXED. Others would take it for some other mode."""
    for layer in net.layer:
        p = layer.loss_param
        if p.normalization == p.PRE_FIXED and not layer.type.endswith("LossOHEM"):
            raise NetError(f"{describe(layer)}: only the OHEM losses take PRE_FIXED")


NET_UPGRADES.append(refuse_fixed_divisors)


class _MayFixDivisor(NormalizedLoss):
    def divisor(self, counted: Array, batch: int) -> Array | int:
        p = self.spec.loss_param
        if p.normalization == p.PRE_FIXED:
            return max(1, p.pre_fixed_normalizer)
        return super().divisor(counted, batch)


@register("SoftmaxWithLossOHEM")
class SoftmaxWithLossOHEM(_MayFixDivisor, SoftmaxWithLoss):
    """An optional third top, shaped like the labels, gets each position's own loss."""

    num_tops = range(1, 4)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        if len(top) > 2:
            top[2].reshape(*bottom[1].shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        super().forward(bottom, top)
        if len(top) > 2:
            p, (classes, counted) = self.probabilities.values.read(), self.labels.read(self.xp)
            top[2].values.write(*counted.shape)[...] = self.entropies(p, classes) * counted

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        super().backward(top, propagate_down, bottom)
        if len(top) > 2:
            p, (classes, counted) = self.probabilities.values.read(), self.labels.read(self.xp)
            dy = top[2].grads.read(*counted.shape) * counted
            bottom[0].grads.update(*p.shape)[...] += self.entropies_grad(p, classes) * dy


@register("SmoothL1LossOHEM")
class SmoothL1LossOHEM(_MayFixDivisor, ElementwiseLoss):
    """Σ f(w · (a − b)) / Z, where f(d) = d² / 2 up to |d| = 1, and then linear.

    The weights w are an optional third bottom, with a gradient of 0. An optional second top gets
    each position's sum over its channels, in the shape (N, 1, H, W).
    """

    num_bottoms = range(2, 4)
    num_tops = ONE_OR_TWO
    differentiable_bottoms = range(3)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        x = bottom[0]
        if bottom[-1].count != x.count:
            raise NetError(f"weights {bottom[-1].shape} do not fit input {x.shape}")
        self.folded = x.num, x.channels, x.height, x.width
        if len(top) > 1:
            top[1].reshape(x.num, 1, x.height, x.width)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        difference, slopes, _ = self._terms(bottom)
        costs = (slopes * (difference - slopes / 2)).sum(1, keepdims=True)
        top[0].values.write()[...] = costs.sum() / self._divisor()
        if len(top) > 1:
            top[1].values.write()[...] = costs

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        _, slopes, weights = self._terms(bottom)
        dy = top[0].grads.read() / self._divisor() + sum(y.grads.read() for y in top[1:])
        gradient = weights * slopes * dy
        for blob, sign, propagate in zip(bottom, (1, -1, 0), propagate_down, strict=False):
            if propagate:
                blob.grads.write(*self.folded)[...] = sign * gradient

    def _terms(self, bottom: Blobs) -> tuple[Array, Array, Array]:
        """d, f′(d) and w."""
        a, b, weights, *_ = *(blob.values.read(*self.folded) for blob in bottom), 1
        difference = weights * (a - b)
        return difference, self.xp.clip(difference, -1, 1), weights

    def _divisor(self) -> Array | int:
        return self.divisor(self.xp.ones((self.batch, *self.folded[2:]), bool), self.batch)


@register("BoxAnnotatorOHEM")
class BoxAnnotatorOHEM(Layer):
    """Keeps each image's `roi_per_img` regions of the highest loss, by masking the others.

    The bottoms are the regions, and their losses, labels and box weights. The tops are the last
    two, with `ignore_label` and zeros for the regions that are left out.
    """

    num_bottoms, num_tops = 4, 2
    roles = Role.SCORER
    differentiable_bottoms = ()
    needs_host = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.box_annotator_ohem_param
        self.most, self.ignored = p.roi_per_img, p.ignore_label
        if not self.most:
            raise NetError("roi_per_img must be above 0")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        count, sides = bottom[0].num, (bottom[0].height, bottom[0].width)
        for blob, channels in zip(bottom, (5, 1, 1, bottom[3].channels), strict=True):
            needed = count, channels, *sides
            if (blob.num, blob.channels, blob.height, blob.width) != needed:
                raise NetError(f"a bottom has shape {blob.shape}, where {needed} is needed")
        top[0].reshape(count, 1, *sides)
        top[1].reshape(count, bottom[3].channels, *sides)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        regions, losses, labels, weights = (blob.values.read_on_host() for blob in bottom)
        images = np.trunc(regions[:, 0]).ravel()
        order = np.lexsort((-losses.ravel(), images))
        ranks = np.arange(len(order)) - np.searchsorted(images[order], images[order])
        kept = np.zeros(top[0].shape, bool)
        kept.flat[order] = ranks < self.most
        top[0].values.assign(np.where(kept, labels.reshape(kept.shape), self.ignored))
        top[1].values.assign(np.where(kept, weights.reshape(top[1].shape), 0))
