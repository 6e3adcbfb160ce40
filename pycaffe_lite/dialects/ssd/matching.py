"""Which true box each of a net's boxes should learn to predict."""

from heapq import heapify, heappop, heappush

import numpy as np

from pycaffe_lite.core import Array
from pycaffe_lite.layer_types.boxes import overlaps

FREE, IGNORED = -1, -2
"""In place of a true box's index: background, and neither background nor object."""
_TOUCHING = 1e-6
"""A smaller overlap counts as none."""


def match(
    truths: Array, boxes: Array, threshold: float, ignored: Array, shunned: Array
) -> tuple[Array, Array]:
    """For each box, the index of its truth, and its largest overlap with any.

    Each truth first takes its best free box, the closest pair first. Any other box goes to its
    closest truth, if their overlap reaches `threshold`.

    `ignored` marks boxes that take no part. `shunned` marks truths that get no box, and make those
    that touch them IGNORED, unless a closer truth has taken them first.
    """
    boxes = np.asfortranarray(boxes)  # Each corner is contiguous.
    matches = np.where(ignored, IGNORED, FREE)
    closest, (largest, to_shunned) = matches.copy(), np.zeros((2, len(boxes)), boxes.dtype)
    for truth in truths[shunned]:
        np.fmax(to_shunned, overlaps(boxes, truth), out=to_shunned)
    floor = np.where(ignored, np.inf, np.maximum(to_shunned, _TOUCHING))
    """The overlap that a truth must exceed to take each box."""

    def bid(index: int, overlap: Array) -> tuple[float, int, int]:
        open_to_it = np.where(overlap > floor, overlap, 0)
        return -float(open_to_it.max()), int(open_to_it.argmax()), index

    # One truth at a time, since a crowd's table of overlaps would be huge.
    bids = []
    for index in np.flatnonzero(~shunned).tolist():
        overlap = overlaps(boxes, truths[index])
        closest[overlap > largest] = index
        np.fmax(largest, overlap, out=largest)
        bids.append(bid(index, overlap))
    heapify(bids)
    while bids and bids[0][0] < 0:
        _, box, index = heappop(bids)
        if matches[box] == FREE:
            matches[box], floor[box] = index, np.inf
        else:
            heappush(bids, bid(index, overlaps(boxes, truths[index])))

    matches[(matches == FREE) & (to_shunned > _TOUCHING)] = IGNORED
    is_close = (matches == FREE) & (largest >= threshold) & (largest > _TOUCHING)
    return np.where(is_close, closest, matches), largest


def encode(boxes: Array, priors: Array, coding: str) -> Array:
    """The offsets, before variances, that `decode` turns into these boxes."""
    low, high = priors[:, :2], priors[:, 2:]
    size = high - low
    if coding == "CENTER_SIZE":
        shift = (boxes[:, :2] + boxes[:, 2:]) / 2 - (low + high) / 2
        return np.hstack([shift / size, np.log((boxes[:, 2:] - boxes[:, :2]) / size)])
    return (boxes - priors) / (np.tile(size, 2) if coding == "CORNER_SIZE" else 1)
