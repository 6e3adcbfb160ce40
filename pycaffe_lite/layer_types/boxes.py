"""What detectors do with boxes, on the host. A box is (x1, y1, x2, y2), on an array's last axis."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pycaffe_lite.core import Array, Blob

ADAPTS_ABOVE = 0.5
"""`eta` lowers the overlap limit only while that is above this."""

Flags = NDArray[np.bool_]


def around(centres: Array, sizes: Array) -> Array:
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], -1)


def decode(offsets: Array, priors: Array, coding: str) -> Array:
    """Moves the priors by offsets that have been multiplied by their variances."""
    low, high = priors[..., :2], priors[..., 2:]
    size = high - low
    if coding == "CENTER_SIZE":
        return around((low + high) / 2 + offsets[..., :2] * size, np.exp(offsets[..., 2:]) * size)
    return priors + offsets * (np.tile(size, 2) if coding == "CORNER_SIZE" else 1)


def overlaps(a: Array, b: Array) -> Array:
    """Intersection over union, with broadcasting. A box with no area overlaps nothing."""
    shared = _intersections(a, b)
    return shared / np.where(shared > 0, _areas(a) + _areas(b) - shared, 1)


def _intersections(a: Array, b: Array) -> Array:
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def _areas(boxes: Array) -> Array:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def best(scores: Array, threshold: float, most: int | None = None) -> NDArray[np.intp]:
    """For each row, the places of its highest scores above `threshold`, then −1 as filling."""
    passed = [np.flatnonzero(row > threshold) for row in scores]
    picks = np.full((len(scores), max(len(places[:most]) for places in passed)), -1)
    for row, places, own in zip(scores, passed, picks, strict=True):
        own[: len(places)] = places[np.argsort(-row[places], kind="stable")[:most]]
    return picks


def suppress(
    boxes: Array, passed: Flags, limit: float, most: int | None = None, eta: float = 1
) -> Flags:
    """Non-maximum suppression in each list of (lists, ranks, 4), whose best boxes come first.

    Of those that have `passed`, it marks the first `most` that overlap no marked one by more than
    `limit`. Each marked box multiplies the limit by `eta`. All lists take their steps together.
    """
    boxes = np.moveaxis(np.moveaxis(boxes, -1, 0).copy(), 0, -1)  # Each corner is contiguous.
    waiting, lists, areas = passed.copy(), np.arange(len(boxes)), _areas(boxes)
    kept, largest = np.zeros_like(passed), np.zeros_like(areas)
    allowed = np.float32(limit)
    for _ in range(most or passed.shape[1]):
        if not waiting.any():
            break
        winners = lists, waiting.argmax(1)
        kept[winners] |= waiting[winners]
        waiting[winners] = False
        shared = _intersections(boxes, boxes[winners][:, None])
        with np.errstate(invalid="ignore"):  # Two boxes with no area give NaN, which fmax skips.
            largest = np.fmax(largest, shared / (areas + areas[winners][:, None] - shared))
        if allowed > ADAPTS_ABOVE:
            allowed *= np.float32(eta)
        waiting &= largest <= allowed
    return kept


def write_detections(top: Blob, found: Sequence[Array]) -> None:
    """Lists each image's rows after its number, in the shape (1, 1, rows, columns).

    If no image has any, each gets a row of its number and then −1.
    """
    if not any(map(len, found)):
        found = [np.full((1, rows.shape[1]), -1) for rows in found]
    listed = np.concatenate([np.insert(rows, 0, image, 1) for image, rows in enumerate(found)])
    top.reshape(1, 1, *listed.shape)
    top.values.assign(listed)
