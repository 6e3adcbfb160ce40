"""SSD's default boxes."""

from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycaffe_lite.core import Blob, Blobs, Layer, NetError, Shape, register
from pycaffe_lite.layer_types.geometry import per_axis

_SAME_RATIO = 1e-6


@register("PriorBox")
class PriorBox(Layer):
    """Boxes around each cell of the first bottom, in fractions of the second, the image.

    The top is (1, 2, 4 · boxes): first every (x1, y1, x2, y2), then every box's four variances.
    """

    num_bottoms = 2
    differentiable_bottoms = ()

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.prior_box_param
        # Zeros stand for sizes that follow from the bottoms.
        self.image, self.step = (per_axis(p, name, 2, default=0) for name in ("img_size", "step"))
        self.offset, self.clips = p.offset, p.clip
        self.variances = list(p.variance) or [0.1]
        if len(self.variances) not in (1, 4):
            raise NetError(f"variance takes 1 value or 4, not {len(self.variances)}")
        if not p.min_size:
            raise NetError("prior_box_param needs a min_size")
        if not all(0 < n < np.inf for n in (*p.min_size, *p.aspect_ratio, *self.variances)):
            raise NetError("min_size, aspect_ratio and variance must be above 0, and finite")
        if min(self.step) < 0 or any(all(pair) != any(pair) for pair in (self.image, self.step)):
            raise NetError("step and img_size must be above 0 on both axes")
        if p.max_size and (
            len(p.max_size) != len(p.min_size) or not np.greater(p.max_size, p.min_size).all()
        ):
            raise NetError("give no max_size, or a larger one for each min_size")
        half = np.array(_box_sizes(p)) / 2
        self.corners = np.hstack([-half, half])
        """One cell's boxes, in pixels from its centre."""
        self._known = Blob()
        self._known_sizes: list[Shape] = []

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        for blob in bottom:
            if len(blob.shape) != 4 or not all(blob.shape[2:]):
                raise NetError(f"input {blob.shape} must have four axes, with a height and a width")
        top[0].reshape(1, 2, bottom[0].height * bottom[0].width * self.corners.size)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        if (sizes := [blob.shape[2:] for blob in bottom]) != self._known_sizes:
            self._known.reshape(*top[0].shape)
            self._known.values.assign(self.priors(*sizes))
            self._known_sizes = sizes
        top[0].values.copy(self._known.values)

    def priors(self, grid: Shape, image: Shape) -> NDArray[Any]:
        """The top, for bottoms of those heights and widths."""
        image = self.image if all(self.image) else image
        y, x = (
            (cells + self.offset) * (self.step[axis] or image[axis] / grid[axis])
            for axis, cells in enumerate(np.indices(grid))
        )
        boxes = (np.stack([x, y, x, y], -1)[:, :, None] + self.corners) / (image[::-1] * 2)
        boxes = boxes.clip(0, 1) if self.clips else boxes
        return np.stack(np.broadcast_arrays(boxes, self.variances)).reshape(1, 2, -1)


def _box_sizes(p: Any) -> list[tuple[float, float]]:
    """Widths and heights: for each min_size its square, its larger square, then its oblongs."""
    ratios = [1.0]
    for ratio in p.aspect_ratio:
        if all(abs(ratio - known) >= _SAME_RATIO for known in ratios):
            ratios += [ratio, 1 / ratio] if p.flip else [ratio]
    sizes = []
    for i, side in enumerate(p.min_size):
        squares = [side, sqrt(side * p.max_size[i])] if p.max_size else [side]
        sizes += [(n, n) for n in squares] + [(side * sqrt(r), side / sqrt(r)) for r in ratios[1:]]
    return sizes
