"""TextBoxes++: MhLiao/TextBoxes_plusplus."""

from collections.abc import Iterator

import numpy as np

from pycaffe_lite.core import Array, Blobs, NetError, fields_given, register
from pycaffe_lite.dialects.settling import NET_EVIDENCE
from pycaffe_lite.dialects.textboxes import PairedPriors
from pycaffe_lite.layer_types.detector import Detector
from pycaffe_lite.schema import messages as pb

CLOCKWISE = [0, 1, 2, 1, 2, 3, 0, 3]
"""A box's four corners, from its upper left."""


def _is_denser(spec: pb.LayerParameter) -> str:
    return "denser_prior_boxes" if spec.prior_box_param.denser_prior_boxes else ""


@register("PriorBox", evidence=_is_denser, needs_evidence=True)
class PriorBox(PairedPriors):
    """Sizes are cut to whole numbers, as in SSD."""


@register(
    "DetectionOutput",
    evidence=lambda spec: fields_given(spec.detection_output_param, "use_polygon"),
)
class DetectionOutput(Detector):
    """SSD's, with an outline after each box, in the offsets and in the rows.

    That is the (x, y) of four corners. Under `use_polygon: false` it is a rotated rectangle: the
    (x, y) of two corners, and a height. Suppression looks only at the boxes.
    """

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        if self.coding != "CENTER_SIZE" or not self.uses_variances:
            raise NetError(
                "outlines need code_type: CENTER_SIZE, and no variance_encoded_in_target"
            )
        self.has_polygons = self.spec.detection_output_param.use_polygon
        self.box_size = 12 if self.has_polygons else 9

    def decode(self, offsets: Array, priors: Array, variances: Array) -> Array:
        low, high = priors[..., :2], priors[..., 2:]
        size = high - low
        unit = variances[..., :2] * size
        if self.has_polygons:
            outline = [priors[..., CLOCKWISE] + offsets[..., 4:] * np.tile(unit, 4)]
        else:
            ends = np.tile((low + high) / 2, 2) + offsets[..., 4:8] * np.tile(unit, 2)
            outline = [ends, np.exp(offsets[..., 8:] * variances[..., 3:]) * size[..., 1:]]
        return np.concatenate([super().decode(offsets[..., :4], priors, variances), *outline], -1)


def _after_its_priors(net: pb.NetParameter) -> Iterator[tuple[pb.LayerParameter, str, str]]:
    """Its DetectionOutput needs no `use_polygon`, which is true by default."""
    reason = ""
    for layer in net.layer:
        if layer.prior_box_param.HasField("denser_prior_boxes"):
            reason = f"layer '{layer.name}' has denser_prior_boxes"
        elif reason and layer.type == "DetectionOutput":
            yield layer, "textboxespp", reason


NET_EVIDENCE.append(_after_its_priors)
