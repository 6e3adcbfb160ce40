"""DetectionOutput as the end of a two-stage detector."""

import numpy as np

from pycaffe_lite.core import Array, Blob, Blobs, NetError, register
from pycaffe_lite.layer_types.detector import Detector
from pycaffe_lite.schema import messages as pb


def _evidence(spec: pb.LayerParameter) -> str:
    """`input_width` and `input_height` act only with this."""
    return "" if spec.detection_output_param.normalized else "normalized: false"


@register("DetectionOutput", evidence=_evidence, needs_evidence=True)
class DetectionOutput(Detector):
    """SSD's, but the priors are regions: (image, x1, y1, x2, y2) in pixels, with no variances.

    They have the shape (1 or images, 1, 5 · regions). `input_width` and `input_height` turn them
    into fractions. `confidence_threshold` is 0 by default.
    """

    num_bottoms = range(3, 4)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        super().setup(bottom, top)
        p = self.spec.detection_output_param
        self.extent, self.threshold = [p.input_width, p.input_height] * 2, p.confidence_threshold
        if min(self.extent) < 1:
            raise NetError("normalized: false needs an input_width and an input_height above 0")
        if self.uses_variances:
            raise NetError("normalized: false needs variance_encoded_in_target")

    def count_priors(self, priors: Blob) -> int:
        shape = priors.shape
        if shape[:-1] not in ((1, 1), (self.batch, 1)) or not priors.count or shape[2] % 5:
            raise NetError(f"the priors must have shape (1, 1, 5 · regions), not {shape}")
        return shape[2] // 5

    def read_priors(self, bottom: Blobs) -> tuple[Array, Array]:
        regions = bottom[2].values.read_on_host().reshape(-1, self.count, 5)
        return regions[..., 1:] / np.array(self.extent, regions.dtype), np.ones(4)
