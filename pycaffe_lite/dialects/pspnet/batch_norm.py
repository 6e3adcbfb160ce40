"""Batch normalization with moving averages."""

from pycaffe_lite.core import Blobs, fields_given, register
from pycaffe_lite.layer_types.scaled_batch_norm import ScaledBatchNorm
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import StoredArray, StoredWeights


def _evidence(spec: pb.LayerParameter) -> str:
    own = "frozen", "momentum", "eps", "slope_filler", "bias_filler", "engine"
    return "more than two params" if len(spec.param) > 2 else fields_given(spec.bn_param, *own)


@register("BN", evidence=_evidence, stores=lambda shapes: len(shapes) == 4)
class BN(ScaledBatchNorm):
    """The blobs are scale, shift, mean and variance, each (1, C, 1, 1)."""

    operations = ScaledBatchNorm.operations

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p, shape = self.spec.bn_param, (1, bottom[0].around(1)[1], 1, 1)
        self.scale = self.add_param(shape, p.slope_filler)
        self.shift = self.add_param(shape, p.bias_filler)
        first_variance = pb.FillerParameter(value=float(p.frozen))
        self.averages = self.add_param(shape), self.add_param(shape, first_variance)
        self.momentum = p.momentum
        self.freeze(range(0 if p.frozen else 2, 4))
        learns = self.phase == pb.TRAIN and not p.frozen
        self.normalize_with(bottom, batch_statistics=learns, eps=p.eps)

    def own_arrays(self, stored: StoredWeights) -> dict[int, StoredArray]:
        """The fork that this one grew from stores them as (1, C)."""
        return {
            i: StoredArray(x.values[..., None, None]) if x.values.ndim == 2 else x
            for i, x in stored[self.name].items()
        }
