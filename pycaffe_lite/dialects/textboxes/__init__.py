"""TextBoxes: MhLiao/TextBoxes. It grew from an early SSD, which kept fractions and clipped."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pycaffe_lite.core import Array, Blobs, register
from pycaffe_lite.dialects.settling import NET_EVIDENCE
from pycaffe_lite.dialects.ssd import priors
from pycaffe_lite.dialects.ssd.heads import shown_by_counts
from pycaffe_lite.layer_types.detector import Detector
from pycaffe_lite.schema import messages as pb

_FIELDS = {"min_size", "max_size", "aspect_ratio", "flip", "clip", "variance"}
"""All that its PriorBox has."""


class PairedPriors(priors.PriorBox):
    """SSD's boxes, each followed by a copy that is centred on the lower edge of its cell."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        self.centres[1::2, 1] = 1

    @classmethod
    def cell_boxes(cls, p: Any) -> Array:
        return super().cell_boxes(p).repeat(2, axis=0)


@register("PriorBox")
class PriorBox(PairedPriors):
    """Sizes keep their fractions, and `clip` is true by default."""

    keeps_fractions = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        if not self.spec.prior_box_param.HasField("clip"):
            self.bounds = 0, 1


@register("DetectionOutput")
class DetectionOutput(Detector):
    """SSD's, but the boxes that stay are then clipped to the image."""

    def detect(self, offsets: Array, scores: Array, priors: Array, variances: Array) -> Array:
        rows = super().detect(offsets, scores, priors, variances)
        return np.column_stack([rows[:, :2], rows[:, 2:].clip(0, 1)])


def _paired_priors(net: pb.NetParameter) -> Iterator[tuple[pb.LayerParameter, str, str]]:
    for reader, layers, reason in shown_by_counts(net, PriorBox):
        given = {field.name for layer in layers for field, _ in layer.prior_box_param.ListFields()}
        if given <= _FIELDS:
            own = [*layers, reader] if reader.type == "DetectionOutput" else layers
            yield from ((layer, "textboxes", reason) for layer in own)


NET_EVIDENCE.append(_paired_priors)
