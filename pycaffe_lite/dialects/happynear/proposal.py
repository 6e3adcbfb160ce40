"""PVANet's Proposal, with other anchors."""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite.core import Array, register
from pycaffe_lite.dialects import pvanet


@register("Proposal")
class Proposal(pvanet.Proposal):
    """Each `scale` is an anchor's size in pixels, and not a multiple of `base_size`."""

    def anchor_sizes(self, base: int, ratios: Sequence[float], scales: Sequence[float]) -> Array:
        shapes = np.sqrt(np.column_stack([np.reciprocal(ratios), ratios]))
        return np.maximum(self.rounded(shapes[:, None] * np.reshape(scales, (-1, 1))), 1)
