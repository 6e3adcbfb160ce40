"""Non-maximum suppression, which compares each box only with those that were kept."""

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.jit import entry_point
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.reference.suppression import ADAPTS_ABOVE, Flags, areas_of


class TunedSuppression(Backend):
    def suppress(
        self, boxes: Array, passed: Flags, limit: float, most: int | None = None, eta: float = 1
    ) -> Flags:
        if boxes.dtype != np.float32:
            return super().suppress(boxes, passed, limit, most, eta)
        boxes = np.concatenate([boxes, areas_of(boxes)[..., None]], -1).copy()
        kept, winners = passed.copy(), np.empty((passed.shape[1], 5), np.float32)
        _suppress(boxes, kept, winners[: most or None], np.float32(limit), np.float32(eta))
        return kept


@entry_point
def _suppress(
    boxes: Array, kept: Array, winners: Array, limit: np.float32, eta: np.float32
) -> None:
    """A box's fifth number is its area. `kept` starts as the boxes that may be kept."""
    zero = np.float32(0)
    for own in range(len(boxes)):
        count, allowed = 0, limit
        for rank in range(boxes.shape[1]):
            box, is_kept = boxes[own, rank], kept[own, rank] and count < len(winners)
            for i in range(count if is_kept else 0):
                width = np.minimum(box[2], winners[i, 2]) - np.maximum(box[0], winners[i, 0])
                height = np.minimum(box[3], winners[i, 3]) - np.maximum(box[1], winners[i, 1])
                shared = np.maximum(width, zero) * np.maximum(height, zero)
                if shared / (box[4] + winners[i, 4] - shared) > allowed:
                    is_kept = False
                    break
            kept[own, rank] = is_kept
            if is_kept:
                for j in range(5):
                    winners[count, j] = box[j]
                count += 1
                allowed = allowed * eta if allowed > ADAPTS_ABOVE else allowed
