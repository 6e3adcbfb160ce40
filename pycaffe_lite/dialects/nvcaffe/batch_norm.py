"""BatchNorm with a scale and a shift of its own."""

from math import prod

import numpy as np

from pycaffe_lite.core import Blobs, Shape, fields_given, register
from pycaffe_lite.layer_types.scaled_batch_norm import ScaledBatchNorm
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import StoredArray, StoredWeights
from pycaffe_lite.schema.upgrade import NET_UPGRADES

_MIN_EPS = 1e-5


def _evidence(spec: pb.LayerParameter) -> str:
    p = spec.batch_norm_param
    return "scale_bias" if p.scale_bias else fields_given(p, "scale_filler", "bias_filler")


def _has_counter_last(shapes: list[Shape]) -> bool:
    """Up to version 0.15, which DIGITS used, every BatchNorm had five blobs, in another order."""
    return len(shapes) == 5 and prod(shapes[4]) == 1 and shapes[2] == shapes[0]


def _is_in_old_order(own: dict[int, StoredArray], stored: StoredWeights) -> bool:
    """With one channel, the shapes are all alike. Then another layer tells, or else the values."""
    for arrays in (own, *stored.values()):
        sizes = [array.values.size for array in arrays.values()]
        if sorted(sizes) == [1, *sizes[:1] * 4] and sizes[0] > 1:
            return arrays[4].values.size == 1
    third, last = own[2].values.item(), own[4].values.item()
    return not (third == 1 or (third == 0 and last != 0))  # Counters hold 1 now, and held 0.


@register("BatchNorm", evidence=_evidence, stores=_has_counter_last, needs_evidence=True)
class BatchNorm(ScaledBatchNorm):
    """The blobs are mean, variance, an unused number, scale and shift."""

    operations = ScaledBatchNorm.operations

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p, shape = self.spec.batch_norm_param, (bottom[0].around(1)[1],)
        ones = pb.FillerParameter(value=1)
        self.averages = self.add_param(shape), self.add_param(shape)
        self.add_param((1,), ones)
        self.scale = self.add_param(shape, p.scale_filler if p.HasField("scale_filler") else ones)
        self.shift = self.add_param(shape, p.bias_filler)
        self.momentum = p.moving_average_fraction
        self.freeze(range(3))
        learns = self.phase == pb.TRAIN and not p.use_global_stats
        self.normalize_with(bottom, batch_statistics=learns, eps=max(p.eps, _MIN_EPS))

    def own_arrays(self, stored: StoredWeights) -> dict[int, StoredArray]:
        own = stored[self.name]
        if sorted(array.values.size for array in own.values()) != [1, *[self.scale.count] * 4]:
            return own
        arrays = [array.values.ravel() for _, array in sorted(own.items())]
        if _is_in_old_order(own, stored):
            arrays = [*arrays[2:4], np.ones(1, np.float32), *arrays[:2]]
        return dict(enumerate(map(StoredArray, arrays)))


def restore_type(net: pb.NetParameter) -> None:
    """pycaffe-lite 0.1 wrote this layer under a type of its own making."""
    for layer in net.layer:
        if layer.type == "BatchNormScale":
            layer.type, layer.batch_norm_param.scale_bias = "BatchNorm", True


NET_UPGRADES.append(restore_type)
