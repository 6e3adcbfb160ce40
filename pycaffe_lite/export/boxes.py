"""What detectors do with boxes, in ONNX. A box is (x1, y1, x2, y2), on the last of three axes."""

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.reference.pooling import LOWEST
from pycaffe_lite.core import Layer
from pycaffe_lite.export.onnx_graph import OnnxGraph, Size, Tensor
from pycaffe_lite.net.comparing import relative_error

_FAR_AWAY = -1000


def count_up(g: OnnxGraph, stop: Size) -> Tensor:
    """0, 1, 2... as a column of floats."""
    if isinstance(stop, int):
        return g.floats(np.arange(stop)[:, None])
    return g.reshape(g.cast(g.arange(stop)), [-1, 1])


def cells(g: OnnxGraph, rows: Size, columns: Size) -> Tensor:
    """The (x, y) of each cell of a grid, in the shape (rows · columns, 1, 2)."""
    across = g.op("Mul", count_up(g, columns), g.floats([1, 0]))
    down = g.op("Mul", g.reshape(count_up(g, rows), [-1, 1, 1]), g.floats([0, 1]))
    return g.reshape(g.op("Add", across, down), [-1, 1, 2])


def at_most(size: Size, limit: int | None) -> Size:
    if limit is None:
        return size
    return min(size, limit) if isinstance(size, int) else size.at_most(limit)


def halves(g: OnnxGraph, boxes: Tensor) -> tuple[Tensor, Tensor]:
    return g.slice(boxes, 2, 0, 2), g.slice(boxes, 2, 2, 4)


def around(g: OnnxGraph, centres: Tensor, sizes: Tensor) -> Tensor:
    half = g.affine(sizes, 0.5)
    return g.op("Concat", g.op("Sub", centres, half), g.op("Add", centres, half), axis=2)


def decode(g: OnnxGraph, offsets: Tensor, priors: Tensor, coding: str) -> Tensor:
    """Moves the priors by offsets that have been multiplied by their variances."""
    low, high = halves(g, priors)
    size = g.op("Sub", high, low)
    if coding == "CENTER_SIZE":
        shift, growth = halves(g, offsets)
        centres = g.op("Add", g.affine(g.op("Add", low, high), 0.5), g.op("Mul", shift, size))
        return around(g, centres, g.op("Mul", g.op("Exp", growth), size))
    if coding == "CORNER_SIZE":
        offsets = g.op("Mul", offsets, g.op("Concat", size, size, axis=2))
    return g.op("Add", priors, offsets)


def pick(g: OnnxGraph, rows: Tensor, places: Tensor, width: int = 4) -> Tensor:
    """From each list of (lists, count, width), the rows at its own (lists, picks) places."""
    places = g.op("Tile", g.reshape(places, [0, -1, 1]), g.int64([1, 1, width]))
    return g.op("GatherElements", rows, places, axis=1)


def suppress(
    g: OnnxGraph, boxes: Tensor, passed: Tensor, ranks: Size, limit: float, most: int | None = None
) -> Tensor:
    """Non-maximum suppression in each list of (lists, ranks, 4), whose best boxes come first.

    `passed` holds booleans, (lists, 1, ranks). Returns list · ranks + rank of each box that stays.
    """
    # Runtimes differ on tied and negative scores, so a countdown stands in for the sorted ones.
    countdown = g.op("Sub", g.cast(g.int64([ranks])), count_up(g, ranks))
    # They also differ on boxes with no area, which here overlap nothing. Those are set apart.
    low, high = halves(g, boxes)
    has_area = g.op("Greater", g.op("ReduceMin", g.op("Sub", high, low), axes=[2]), g.floats(0))
    apart = g.op("Sub", g.floats([_FAR_AWAY] * 2 + [_FAR_AWAY + 0.5] * 2), countdown)
    boxes = g.op("Where", has_area, boxes, apart)
    order = g.op("Mul", g.cast(passed), g.reshape(countdown, [-1]))
    limits = g.int64([at_most(ranks, most)]), g.floats([min(limit, 1)]), g.floats([0.5])
    kept = g.op("NonMaxSuppression", boxes, order, *limits)
    lists, rank = (g.op("Gather", kept, g.integers(column), axis=1) for column in (0, 2))
    return g.op("Add", g.op("Mul", lists, g.int64([ranks])), rank)


def only(g: OnnxGraph, scores: Tensor, places: Tensor, axis: int = 0) -> Tensor:
    """The scores, with the lowest float everywhere but at those places."""
    kept = g.op("GatherElements", scores, places, axis=axis)
    return g.op("ScatterElements", g.op("Min", scores, g.floats(LOWEST)), places, kept, axis=axis)


def list_detections(
    g: OnnxGraph, labels: Tensor, scores: Tensor, boxes: Tensor, batch: Size, width: int = 4
) -> Tensor:
    """Rows of (image, label, score, box) for the scores that are above the lowest float.

    Each image has as many, in any shape. If there are none, each gets a row of its number and −1.
    """
    lowest, images, scores = g.floats(LOWEST), count_up(g, batch), g.reshape(scores, [-1])
    owners = g.op("Expand", images, g.op("Shape", g.reshape(scores, [batch, -1])))
    columns = (g.reshape(column, [-1, 1]) for column in (owners, labels, scores))
    rows = g.op("Concat", *columns, g.reshape(boxes, [-1, width]), axis=1)
    blanks = g.op("Pad", images, g.int64([0, 0, 0, 2 + width]), g.floats(-1))
    is_empty = g.op("Equal", g.op("ReduceMax", scores), lowest)
    wanted = g.op("Greater", scores, lowest), g.op("Expand", is_empty, g.int64([batch]))
    numbers = g.op("NonZero", g.op("Concat", *wanted, axis=0))
    listed = g.op("Gather", g.op("Concat", rows, blanks, axis=0), numbers)
    return g.reshape(listed, [1, 1, -1, 3 + width])


def compare_detections(layer: Layer, found: Array, expected: Array) -> float | None:
    if not np.array_equal(found[..., :2], expected[..., :2]):
        return np.inf
    if (expected[..., 1] < 0).all():
        return None
    parts = slice(2, 3), slice(3, None)
    return max(relative_error(found[..., part], expected[..., part]) for part in parts)
