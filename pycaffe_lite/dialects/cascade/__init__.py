"""Cascade R-CNN: zhaoweicai/cascade-rcnn."""

import numpy as np

from pycaffe_lite.core import Array, Blobs, NetError, register
from pycaffe_lite.layer_types.regions import CornerPooling


@register("ROIAlign")
class ROIAlign(CornerPooling):
    """Bilinear samples at the corners of `pooled_h` by `pooled_w` cells, so one more each way.

    The Pooling that follows it averages each cell's four. A sample outside the image is 0, as are
    those of a region without area.
    """

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.roi_pooling_param
        self.bins, self.scale = (p.pooled_h + 1, p.pooled_w + 1), p.spatial_scale
        if not (p.pooled_h and p.pooled_w and self.scale > 0):
            raise NetError(
                "roi_pooling_param's pooled_h, pooled_w and spatial_scale must be above 0"
            )

    def taps(self, first: Array, last: Array, bins: int, size: int) -> tuple[Array, Array]:
        start, stop = first * self.scale - 0.5, last * self.scale - 0.5
        marks = np.arange(bins, dtype=np.float32) * ((stop - start) / (bins - 1)) + start
        counts = (stop > start) & (marks >= -0.5) & (marks <= size - 0.5)
        marks = marks.clip(0, size - 1)
        before = np.floor(marks)
        places = np.stack([before, np.ceil(marks)]).astype(int)
        return places, np.stack([1 - (marks - before), marks - before]) * counts
