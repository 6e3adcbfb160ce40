"""The Pooling of DenseNet's ports, and of many other nets that were converted from Torch."""

from pycaffe_lite.core import Blobs, NetError, fields_given, register
from pycaffe_lite.layer_types import pooling
from pycaffe_lite.schema import messages as pb


def _evidence(spec: pb.LayerParameter) -> str:
    return fields_given(spec.pooling_param, "ceil_mode")


@register("Pooling", evidence=_evidence, needs_evidence=True)
class Pooling(pooling.Pooling):
    """`ceil_mode: false` is `round_mode: FLOOR`."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        if self.spec.pooling_param.HasField("round_mode"):
            raise NetError("give either round_mode or ceil_mode, not both")
        super().setup(bottom, top)
        self.rounds_up = self.spec.pooling_param.ceil_mode
