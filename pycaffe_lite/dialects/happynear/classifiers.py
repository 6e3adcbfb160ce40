"""Cosine scores, their additive margin, and the layers that judge them."""

from math import inf, prod

from pycaffe_lite.core import Array, Blobs, NetError, register
from pycaffe_lite.layer_types import accuracy, entropy_losses
from pycaffe_lite.layer_types.margins import Margin, UnitRows
from pycaffe_lite.schema import messages as pb


def _normalizes(spec: pb.LayerParameter) -> str:
    return "normalize: true" if spec.inner_product_param.normalize else ""


@register("InnerProduct", evidence=_normalizes, needs_evidence=True)
class InnerProduct(UnitRows):
    eps = 1e-6

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        if self.spec.inner_product_param.transpose:
            raise NetError("normalize cannot go with transpose: the fork scales the wrong weights")
        super().setup(bottom, top)


@register("LabelSpecificAdd")
class LabelSpecificAdd(Margin):
    """Adds the bias to each sample's score for its own class, if the sum is above 0.

    With a `bias_base`, the bias is bias_base + (1 + bias_gamma · iteration)^bias_power − 1, held
    between `bias_min` and `bias_max`. TEST adds nothing, unless `transform_test` is set.
    """

    works_in_place = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.label_specific_add_param
        self.applies = len(bottom) > 1 and (self.phase == pb.TRAIN or p.transform_test)
        self.start_counting(p.iteration)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape(*bottom[0].shape)
        self.reshape_margin(bottom, top, axis=None)

    def check_values(self) -> None:
        if self.applies:  # The people in a test set are often not among the classes.
            super().check_values()

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x, bias = bottom[0].values.read(), self._bias() if self.applies else 0
        top[0].values.write()[...] = x
        for report in top[1:]:
            report.values.write().fill(bias)
        if self.applies:
            y, own = top[0].values.update(len(x), prod(x.shape[1:])), self.own_places()
            y[own] = self.xp.where(y[own] > -bias, y[own] + bias, y[own])
            self.iteration += 1

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        dy = top[0].grads.read()
        bottom[0].grads.write()[...] = dy

    def _bias(self) -> float:
        p = self.spec.label_specific_add_param
        if not p.HasField("bias_base"):
            return float(p.bias)
        try:
            growth = max(0, 1 + p.bias_gamma * self.iteration) ** p.bias_power
        except ArithmeticError:
            growth = inf
        return float(min(max(p.bias_base + growth - 1, p.bias_min), p.bias_max))


def _prefers_low(spec: pb.LayerParameter) -> str:
    return "min_is_better: true" if spec.accuracy_param.min_is_better else ""


@register("Accuracy", evidence=_prefers_low, needs_evidence=True)
class Accuracy(accuracy.Accuracy):
    """Judges distances: the lowest wins."""

    def scores(self, bottom: Blobs) -> Array:
        return -super().scores(bottom)


def _replaces_softmax(spec: pb.LayerParameter) -> str:
    return "" if spec.softmax_param.normalize_type == "Softmax" else "a normalize_type"


@register("SoftmaxWithLoss", evidence=_replaces_softmax, needs_evidence=True)
class SoftmaxWithLoss(entropy_losses.SoftmaxWithLoss):
    """The fork can put a Normalize in place of the softmax, but keeps the softmax's gradient."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        raise NetError(
            'normalize_type must be "Softmax": with any other, the fork\'s gradient is not that '
            "of its loss"
        )
