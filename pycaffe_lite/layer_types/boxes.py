"""What detectors do with boxes, on the host. A box is (x1, y1, x2, y2), on an array's last axis."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pycaffe_lite.backends.reference.suppression import areas_of, intersections
from pycaffe_lite.core import Array, Blob, NetError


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
    shared = intersections(a, b)
    return shared / np.where(shared > 0, areas_of(a) + areas_of(b) - shared, 1)


def best(scores: Array, threshold: float, most: int | None = None) -> NDArray[np.intp]:
    """For each row, the places of its highest scores above `threshold`, then −1 as filling."""
    passed = [np.flatnonzero(row > threshold) for row in scores]
    picks = np.full((len(scores), max(len(places[:most]) for places in passed)), -1)
    for row, places, own in zip(scores, passed, picks, strict=True):
        own[: len(places)] = places[np.argsort(-row[places], kind="stable")[:most]]
    return picks


def write_detections(top: Blob, found: Sequence[Array]) -> None:
    """Lists each image's rows after its number, in the shape (1, 1, rows, columns).

    If no image has any, each gets a row of its number and then −1.
    """
    if not len(found):
        raise NetError("its batch has no images")
    if not any(map(len, found)):
        found = [np.full((1, rows.shape[1]), -1) for rows in found]
    listed = np.concatenate([np.insert(rows, 0, image, 1) for image, rows in enumerate(found)])
    top.reshape(1, 1, *listed.shape)
    top.values.assign(listed)
