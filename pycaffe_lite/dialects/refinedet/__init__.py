"""RefineDet: sfzhang15/RefineDet."""

from collections.abc import Iterator

import numpy as np

from pycaffe_lite.core import Array, Blobs, NetError, fields_given, register
from pycaffe_lite.dialects.settling import NET_EVIDENCE
from pycaffe_lite.layer_types.boxes import decode
from pycaffe_lite.layer_types.detector import Detector
from pycaffe_lite.schema import messages as pb


def _evidence(spec: pb.LayerParameter) -> str:
    if len(spec.bottom) == 5:
        return "five bottoms"
    return fields_given(spec.detection_output_param, "objectness_score")


@register("DetectionOutput", evidence=_evidence)
class DetectionOutput(Detector):
    """SSD's, after a first stage that has judged and moved the priors.

    A fourth bottom has two scores for each prior. Where the second is below `objectness_score`,
    class 0 scores 1 and all others 0. A fifth has offsets, which move the priors first.
    """

    num_bottoms = range(3, 6)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        self.objectness = self.spec.detection_output_param.objectness_score
        if len(bottom) == 5 and self.box_sets > 1:
            raise NetError("a fifth bottom needs share_location")

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        for blob, kind, each in zip(bottom[3:], ("scores", "offsets"), (2, 4), strict=False):
            self.require_each(blob, f"first-stage {kind}", each)

    def read_scores(self, bottom: Blobs) -> Array:
        scores = super().read_scores(bottom)
        if len(bottom) < 4:
            return scores
        objectness = bottom[3].values.read_on_host().reshape(self.batch, self.count, 2)[..., 1:]
        return np.where(objectness < self.objectness, np.arange(self.classes) == 0, scores)

    def read_priors(self, bottom: Blobs) -> tuple[Array, Array]:
        priors, variances = super().read_priors(bottom)
        if len(bottom) < 5:
            return priors, variances
        offsets = bottom[4].values.read_on_host().reshape(self.batch, self.count, 4)
        offsets = offsets * variances if self.uses_variances else offsets
        return decode(offsets, priors, self.coding), variances


def _fourth_is_no_image(net: pb.NetParameter) -> Iterator[tuple[pb.LayerParameter, str, str]]:
    """SSD would take a fourth bottom for the image to draw on, and ignore it."""
    flat = {name for layer in net.layer if layer.type == "Flatten" for name in layer.top}
    for layer in net.layer:
        if layer.type == "DetectionOutput" and flat.intersection(layer.bottom[3:]):
            yield layer, "refinedet", f"the fourth bottom of layer '{layer.name}' is flat"


NET_EVIDENCE.append(_fourth_is_no_image)
