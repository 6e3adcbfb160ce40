"""Normalization of whole samples, which person search uses too."""

from collections.abc import Iterator

from pycaffe_lite.core import register
from pycaffe_lite.dialects.happynear import normalize
from pycaffe_lite.dialects.settling import NET_EVIDENCE
from pycaffe_lite.schema import messages as pb


@register("Normalize")
class Normalize(normalize.Normalize):
    """y = x / √Σx², summed over each sample."""

    num_tops = range(1, 2)
    eps, axes = 1e-20, (1, 2, 3)  # The fork has no eps, and turns zeros into NaN.


def _beside_mem_param(net: pb.NetParameter) -> Iterator[tuple[pb.LayerParameter, str, str]]:
    for layer in net.layer if net.HasField("mem_param") else ():
        if layer.type == "Normalize":
            yield layer, "tsn", "the net has mem_param"


NET_EVIDENCE.append(_beside_mem_param)
