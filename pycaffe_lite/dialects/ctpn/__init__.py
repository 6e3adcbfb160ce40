"""The CTPN text detector: tianzhi0549/CTPN."""

import numpy as np

from pycaffe_lite.core import Blobs
from pycaffe_lite.dialects.stand_ins import numbers_in, stands_in_for, whole_number
from pycaffe_lite.layer_types.proposals import INCLUSIVE, Anchored

_HEIGHTS = np.array([11, 16, 23, 33, 48, 68, 97, 139, 198, 283])
_MIDDLE = 7.5
"""Of the first cell, in pixels."""


@stands_in_for("layers.text_proposal_layer", "ProposalLayer")
class ProposalLayer(Anchored):
    """Every anchor as a row (x1, y1, x2, y2), and its score. Its offsets move it up or down, and
    change its height. The script joins these strips into lines of text."""

    num_tops = 2
    offsets_each = 2

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        given = numbers_in(self.spec.python_param.param_str, "feat_stride")
        self.stride = whole_number(given, "feat_stride")
        halves = np.column_stack([np.full_like(_HEIGHTS, 16), _HEIGHTS]) // 2
        # The original cuts off the fractions, and its weights were trained for the result.
        self.anchors = np.trunc(_MIDDLE + np.hstack([-halves, halves]), dtype="f") + INCLUSIVE

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        count = self.count_anchors(bottom)
        top[0].reshape(count, 4)
        top[1].reshape(count, 1)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        anchors, scores, offsets = self.by_anchor(bottom)
        (x1, y1, x2, y2), (shift, growth) = (anchors - INCLUSIVE).T, offsets.T
        middle, half = (y1 + y2) / 2 + shift * (y2 - y1 + 1), np.exp(growth) * (y2 - y1 + 1) / 2
        boxes = np.column_stack([x1, middle - half, x2, middle + half])
        top[0].values.assign(self.clipped(boxes, bottom))
        top[1].values.assign(scores)
