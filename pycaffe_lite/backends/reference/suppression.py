"""Non-maximum suppression, on the host. A box is (x1, y1, x2, y2), on an array's last axis."""

import numpy as np
from numpy.typing import NDArray

from pycaffe_lite.backends.arrays import Array, Arrays

ADAPTS_ABOVE = 0.5
"""`eta` lowers the overlap limit only while that is above this."""

Flags = NDArray[np.bool_]


class SuppressionKernels(Arrays):
    def suppress(
        self, boxes: Array, passed: Flags, limit: float, most: int | None = None, eta: float = 1
    ) -> Flags:
        """In each list of (lists, ranks, 4), whose best boxes come first.

        Of those that have `passed`, it marks the first `most` that overlap no marked one by more
        than `limit`. Each marked box multiplies the limit by `eta`.
        """
        boxes = np.moveaxis(np.moveaxis(boxes, -1, 0).copy(), 0, -1)  # Each corner is contiguous.
        waiting, lists, areas = passed.copy(), np.arange(len(boxes)), areas_of(boxes)
        kept, largest = np.zeros_like(passed), np.zeros_like(areas)
        allowed = np.float32(limit)
        for _ in range(most or passed.shape[1]):
            if not waiting.any():
                break
            winners = lists, waiting.argmax(1)
            kept[winners] |= waiting[winners]
            waiting[winners] = False
            shared = intersections(boxes, boxes[winners][:, None])
            with np.errstate(invalid="ignore"):  # Two boxes with no area give NaN; fmax skips it.
                largest = np.fmax(largest, shared / (areas + areas[winners][:, None] - shared))
            if allowed > ADAPTS_ABOVE:
                allowed *= np.float32(eta)
            waiting &= largest <= allowed
        return kept


def intersections(a: Array, b: Array) -> Array:
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def areas_of(boxes: Array) -> Array:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])
