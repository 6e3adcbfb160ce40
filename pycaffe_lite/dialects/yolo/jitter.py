"""MobileNet-YOLO's random crops, which stand in for SSD's samplers."""

import numpy as np

from pycaffe_lite.core import Array, NetError, fields_given, register
from pycaffe_lite.dialects.ssd.augmentation import CropChooser
from pycaffe_lite.dialects.ssd.readers import AnnotatedData
from pycaffe_lite.schema import messages as pb

_STRENGTHS, _CHANCES = (0, 0.5, 1), (0.2, 0.2, 0.6)


def _jitter_given(spec: pb.LayerParameter) -> str:
    return fields_given(spec.annotated_data_param, "yolo_data_jitter")


@register("AnnotatedData", evidence=_jitter_given, needs_evidence=True)
class JitteredData(AnnotatedData):
    """Without a `batch_sampler`, a crop cuts up to `yolo_data_jitter` off the width and height."""

    def crop_chooser(self) -> CropChooser | None:
        jitter, resize = self.spec.annotated_data_param.yolo_data_jitter, self.transform.resize
        if not 0 <= jitter <= 1:
            raise NetError(f"yolo_data_jitter must be from 0 to 1, not {jitter:g}")
        sides = 1 if resize and resize.pads else 2  # With padding, the proportions stay.

        def choose(boxes: Array, random: np.random.Generator) -> Array:
            cut = random.random(sides) * jitter * random.choice(_STRENGTHS, p=_CHANCES)
            corner = random.random(2) * cut
            return np.append(corner, corner + 1 - cut).astype(np.float32)

        return super().crop_chooser() or (choose if jitter else None)
