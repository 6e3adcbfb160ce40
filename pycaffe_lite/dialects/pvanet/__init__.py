"""PVANet: sanghoon/caffe. OpenVINO's nets use the same Proposal."""

import numpy as np

from pycaffe_lite.core import Array, register
from pycaffe_lite.layer_types.proposals import RegionProposal


@register("Proposal", is_usual=True)
class Proposal(RegionProposal):
    """Its anchors round halves up, and its second top has one axis."""

    score_axes: tuple[int, ...] = ()
    has_two_scales = True

    def rounded(self, x: Array) -> Array:
        return np.floor(x.astype(np.float32) + 0.5)
