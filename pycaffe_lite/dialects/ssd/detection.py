"""SSD's last layer."""

from pycaffe_lite.core import register
from pycaffe_lite.layer_types.detector import Detector


@register("DetectionOutput", is_usual=True)
class DetectionOutput(Detector):
    """The rows are (image, class, score, x1, y1, x2, y2)."""
