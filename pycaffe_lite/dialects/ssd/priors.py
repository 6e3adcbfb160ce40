"""SSD's default boxes."""

from collections.abc import Sequence
from math import sqrt
from typing import Any

import numpy as np

from pycaffe_lite.core import Array, Blob, Blobs, Layer, NetError, Shape, register
from pycaffe_lite.layer_types.boxes import around
from pycaffe_lite.layer_types.geometry import per_axis

_SAME_RATIO = 1e-6


@register("PriorBox", is_usual=True)
class PriorBox(Layer):
    """Boxes around each cell of the first bottom, in fractions of the second, the image.

    The top is (1, 2, 4 · boxes): first every (x1, y1, x2, y2), then every box's four variances.
    """

    num_bottoms = 2
    differentiable_bottoms = ()
    keeps_fractions = False
    """SSD cuts min_size and max_size to whole numbers, and its weights were trained so."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.prior_box_param
        # Zeros stand for sizes that follow from the bottoms.
        self.image, self.step = (per_axis(p, name, 2, default=0) for name in ("img_size", "step"))
        self.bounds: tuple[Any, Any] | None = (0, 1) if p.clip else None
        """The least and the most that a box's corners may be."""
        self.variances = list(p.variance) or [0.1]
        if len(self.variances) not in (1, 4):
            raise NetError(f"variance takes 1 value or 4, not {len(self.variances)}")
        require_positive(p, "variance")
        if min(self.step) < 0 or any(all(pair) != any(pair) for pair in (self.image, self.step)):
            raise NetError("step and img_size must be above 0 on both axes")
        self.corners = self.cell_boxes(p)
        self.centres = np.full((len(self.corners), 2), p.offset)
        """For each of a cell's boxes, the (x, y) in that cell which its corners start from."""
        self._known = Blob()
        self._known_sizes: list[Shape] = []

    @classmethod
    def cell_boxes(cls, p: Any) -> Array:
        """One cell's boxes, in pixels from its centre."""
        if not p.min_size:
            raise NetError("prior_box_param needs a min_size")
        require_positive(p, "min_size", "max_size", "aspect_ratio")
        if p.max_size and (
            len(p.max_size) != len(p.min_size) or not np.greater(p.max_size, p.min_size).all()
        ):
            raise NetError("give no max_size, or a larger one for each min_size")
        read, boxes = float if cls.keeps_fractions else int, []
        for i, side in enumerate(map(read, p.min_size)):
            if not side:
                raise NetError(f"min_size {p.min_size[i]:g} is cut to 0; give it in pixels")
            larger = [sqrt(side * read(p.max_size[i]))] if p.max_size else []
            others = [(n, n) for n in larger] + oblongs(side, aspect_ratios(p))
            boxes += [cls.smallest_boxes(side), centred(others)]
        return np.concatenate(boxes)

    @staticmethod
    def smallest_boxes(side: float) -> Array:
        """What stands for the square of a min_size."""
        return centred([(side, side)])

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

    def priors(self, grid: Shape, image: Shape) -> Array:
        """The top, for bottoms of those heights and widths."""
        extent = np.array(self.image if all(self.image) else image)[::-1]
        step = self.step[::-1] if all(self.step) else extent / grid[::-1]
        cells = np.indices(grid)[::-1].reshape(2, -1, 1).transpose(1, 2, 0)
        boxes = (np.tile((cells + self.centres) * step, 2) + self.corners) / np.tile(extent, 2)
        boxes = boxes.clip(*self.bounds) if self.bounds else boxes
        return np.stack(np.broadcast_arrays(boxes, self.variances)).reshape(1, 2, -1)


def require_positive(p: Any, *fields: str) -> None:
    for field in fields:
        if not all(0 < n < np.inf for n in getattr(p, field)):
            raise NetError(f"{field} must be above 0, and finite")


def aspect_ratios(p: Any) -> list[float]:
    """Each once, and without 1."""
    ratios = [1.0]
    for ratio in p.aspect_ratio:
        if all(abs(ratio - known) >= _SAME_RATIO for known in ratios):
            ratios += [ratio, 1 / ratio] if p.flip else [ratio]
    return ratios[1:]


def oblongs(side: float, ratios: Sequence[float]) -> list[tuple[float, float]]:
    """Widths and heights, each with the area of that square."""
    return [(side * sqrt(ratio), side / sqrt(ratio)) for ratio in ratios]


def centred(sizes: Sequence[tuple[float, float]], shifts: Sequence[float] = (0,)) -> Array:
    """A box of each width and height, copied to each of the shifts both down and across."""
    centres = np.stack(np.meshgrid(shifts, shifts), -1).reshape(-1, 2)
    return around(centres, np.reshape(sizes, (-1, 1, 2))).reshape(-1, 4)
