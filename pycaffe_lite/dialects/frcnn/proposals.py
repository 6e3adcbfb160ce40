"""py-faster-rcnn's Python layer that proposes regions, which R-FCN and many others copied."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pycaffe_lite.core import Array
from pycaffe_lite.dialects.stand_ins import numbers_in, stands_in_for, whole_number
from pycaffe_lite.layer_types.proposals import RegionProposal
from pycaffe_lite.schema import messages as pb


@stands_in_for("rpn.proposal_layer", "ProposalLayer")
class ProposalLayer(RegionProposal):
    """`param_str` gives the anchors. The original takes the rest from its project's `config.py`.

    Here those settings have that file's values, unless the layer also has a `proposal_param`.
    """

    def configured(self, phase: int) -> dict[str, float]:
        before, after = (12000, 2000) if phase == pb.TRAIN else (6000, 300)
        return {"pre_nms_topn": before, "post_nms_topn": after, "nms_thresh": 0.7, "min_size": 16}

    def settings(self, phase: int) -> Any:
        names = "feat_stride", "base_size", "ratios", "scales", "num_classes"  # The last is unused.
        given, own = numbers_in(self.spec.python_param.param_str, *names), self.spec.proposal_param
        p = pb.ProposalParameter(
            feat_stride=whole_number(given, "feat_stride"),
            base_size=whole_number(given, "base_size", 16),
            ratio=[] if own.ratio else given.get("ratios", (0.5, 1, 2)),
            scale=[] if own.scale else given.get("scales", (8, 16, 32)),
            **self.configured(phase),
        )
        p.MergeFrom(own)
        return p

    def anchor_sizes(self, base: int, ratios: Sequence[float], scales: Sequence[float]) -> Array:
        # The original has the ratios in float64, where 10 · 2.65 rounds to 26 and not to 27.
        return super().anchor_sizes(base, [float(str(np.float32(x))) for x in ratios], scales)
