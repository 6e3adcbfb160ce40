"""OpenCV's reading of Caffe's files: opencv/opencv."""

from pycaffe_lite.core import register
from pycaffe_lite.dialects.ssd import priors


@register("PriorBox")
class PriorBox(priors.PriorBox):
    """SSD's, but min_size and max_size keep their fractions."""

    keeps_fractions = True
