"""Dropout as it was first described."""

from pycaffe_lite.core import Blobs, Role, register
from pycaffe_lite.layer_types import activations
from pycaffe_lite.schema import messages as pb


def _evidence(spec: pb.LayerParameter) -> str:
    return "" if spec.dropout_param.scale_train else "scale_train: false"


@register("Dropout", evidence=_evidence, needs_evidence=True)
class Dropout(activations.Dropout):
    """With `scale_train: false`, TRAIN does not scale up, and TEST scales down instead."""

    roles = Role.PER_CHANNEL | Role.ROUTING
    operations = activations.Dropout.operations

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        if not self.spec.dropout_param.scale_train:
            self.train_scale, self.test_scale = 1, 1 - self.ratio
