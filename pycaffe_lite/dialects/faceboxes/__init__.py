"""FaceBoxes: sfzhang15/FaceBoxes."""

from collections.abc import Iterator

from pycaffe_lite.core import Array, register
from pycaffe_lite.dialects.settling import NET_EVIDENCE
from pycaffe_lite.dialects.ssd import priors
from pycaffe_lite.dialects.ssd.heads import shown_by_counts
from pycaffe_lite.schema import messages as pb

_SHIFTS: dict[float, tuple[int, ...]] = {32: (-16, -8, 0, 8), 64: (-16, 0)}
"""By min_size, where the copies of its square lie, in pixels both down and across."""


@register("PriorBox")
class PriorBox(priors.PriorBox):
    """SSD's, but each min_size's square is a pixel smaller. 32 gets 16 copies, and 64 gets 4."""

    @staticmethod
    def smallest_boxes(side: float) -> Array:
        return priors.centred([(side - 1, side - 1)], _SHIFTS.get(side, (0,)))


def _dense_priors(net: pb.NetParameter) -> Iterator[tuple[pb.LayerParameter, str, str]]:
    for _, layers, reason in shown_by_counts(net, PriorBox):
        yield from ((layer, "faceboxes", reason) for layer in layers)


NET_EVIDENCE.append(_dense_priors)
