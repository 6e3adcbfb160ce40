"""Domain Guided Dropout: Cysu/caffe. Until April 2016, yjxiong/caffe had the same BN."""

from collections.abc import Iterator

from pycaffe_lite.core import Array, register
from pycaffe_lite.dialects.pspnet import batch_norm
from pycaffe_lite.dialects.settling import NET_EVIDENCE
from pycaffe_lite.schema import messages as pb

_LEAST_INVERSE = 1e-18
"""Its variance still fits in a float."""


@register("BN", variant_of="pspnet")
class BN(batch_norm.BN):
    """The last blob is the moving average of 1 / √(variance + eps), and not of the variance."""

    def as_variance(self, stored: Array) -> Array:
        return self.xp.maximum(stored, _LEAST_INVERSE) ** -2 - self.eps

    def as_stored(self, variance: Array) -> Array:
        return (variance + self.eps) ** -0.5


def own_net_fields(net: pb.NetParameter) -> Iterator[tuple[pb.LayerParameter, str, str]]:
    if net.HasField("richness"):
        yield from ((x, "dgd", "the net has richness") for x in net.layer if x.type == "BN")


NET_EVIDENCE.append(own_net_fields)
