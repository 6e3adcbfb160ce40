"""Batch normalization that keeps no statistics."""

from pycaffe_lite.core import Blobs, fields_given, register
from pycaffe_lite.layer_types.scaled_batch_norm import ScaledBatchNorm
from pycaffe_lite.schema import messages as pb

_EPS = 1e-9


def _evidence(spec: pb.LayerParameter) -> str:
    return fields_given(spec.bn_param, "bn_mode", "scale_filler", "shift_filler")


@register("BN", evidence=_evidence, stores=lambda shapes: len(shapes) == 2)
class BN(ScaledBatchNorm):
    """Uses the batch's statistics in both phases, or under `bn_mode: INFERENCE` none.

    The blobs are scale and shift, each (1, C, 1, 1).
    """

    operations = ScaledBatchNorm.operations

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p, shape = self.spec.bn_param, (1, bottom[0].around(1)[1], 1, 1)
        self.scale = self.add_param(shape, p.scale_filler)
        self.shift = self.add_param(shape, p.shift_filler)
        learns = pb.enum_name(p, "bn_mode") == "LEARN"
        self.normalize_with(bottom, batch_statistics=learns, eps=_EPS if learns else 0)
