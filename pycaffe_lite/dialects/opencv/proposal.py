"""PVANet's Proposal, as OpenCV runs it."""

from pycaffe_lite.core import Blobs, register
from pycaffe_lite.dialects import pvanet


@register("Proposal")
class Proposal(pvanet.Proposal):
    """It pays no heed to `min_size`, and its scores are a column."""

    score_axes = (1,)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        self.min_size = 0
