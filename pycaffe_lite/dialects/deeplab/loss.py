"""A softmax loss with class weights from a file, and any number of labels to ignore."""

from collections.abc import Sequence

from pycaffe_lite.core import Array, Blobs, NetError, fields_given, register
from pycaffe_lite.errors import FileError
from pycaffe_lite.files import locate, read_text
from pycaffe_lite.layer_types.entropy_losses import WeightedSoftmaxLoss
from pycaffe_lite.schema import messages as pb


def _evidence(spec: pb.LayerParameter) -> str:
    return fields_given(spec, "softmaxloss_param")


@register("SoftmaxWithLoss", evidence=_evidence, needs_evidence=True)
class SoftmaxWithLoss(WeightedSoftmaxLoss):
    """Z is the sum of the weights of the positions that count."""

    ignores_by = "softmaxloss_param"

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        if self.spec.HasField("loss_param"):
            raise NetError("give either loss_param or softmaxloss_param, not both")
        super().setup(bottom, top)

    def class_weights(self) -> Sequence[float] | None:
        if not self.spec.softmaxloss_param.HasField("weight_source"):
            return None
        path = locate(self.spec.softmaxloss_param.weight_source, self.defined_in)
        try:
            return list(map(float, read_text(path).split()))
        except ValueError as error:
            raise FileError(f"{path} must hold one number for each class: {error}") from None

    def divisor(self, counted: Array, batch: int) -> Array:
        classes, _ = self.labels.read(self.xp)
        total = (self.weights.values.read()[classes] * counted).sum()
        return self.xp.where(total > 0, total, 1).astype(self.ops.dtype)
