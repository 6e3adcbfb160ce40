"""A softmax loss that weights rare classes up."""

from collections.abc import Sequence

from pycaffe_lite.core import register
from pycaffe_lite.layer_types.entropy_losses import WeightedSoftmaxLoss
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.upgrade import reserve_fields


def _evidence(spec: pb.LayerParameter) -> str:
    return "weight_by_label_freqs" if spec.loss_param.weight_by_label_freqs else ""


@register("SoftmaxWithLoss", evidence=_evidence, needs_evidence=True)
class SoftmaxWithLoss(WeightedSoftmaxLoss):
    """The weights are `class_weighting`. Z counts positions as Caffe does, without the weights."""

    def class_weights(self) -> Sequence[float] | None:
        p = self.spec.loss_param
        return list(p.class_weighting) if p.weight_by_label_freqs else None


reserve_fields("loss_param", ["weight_by_label_freqs", "class_weighting"], "SoftmaxWithLoss")
