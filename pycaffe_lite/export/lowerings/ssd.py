"""SSD's layers."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.backends.reference.pooling import LOWEST
from pycaffe_lite.dialects.ssd.detection import ADAPTS_ABOVE, DetectionOutput
from pycaffe_lite.dialects.ssd.normalize import Normalize
from pycaffe_lite.dialects.ssd.permute import Permute
from pycaffe_lite.dialects.ssd.priors import PriorBox
from pycaffe_lite.errors import ExportError
from pycaffe_lite.export.onnx_graph import OnnxGraph, Size, Tensor
from pycaffe_lite.export.registry import compares, lowers, samples
from pycaffe_lite.layer_types.normalization import doubles
from pycaffe_lite.net.comparing import relative_error

_FAR_AWAY = -1000


def _count_up(g: OnnxGraph, stop: Size) -> Tensor:
    """0, 1, 2... as a column of floats."""
    if isinstance(stop, int):
        return g.floats(np.arange(stop)[:, None])
    return g.reshape(g.cast(g.arange(stop)), [-1, 1])


def _at_most(size: Size, limit: int | None) -> Size:
    if limit is None:
        return size
    return min(size, limit) if isinstance(size, int) else size.at_most(limit)


@lowers("Permute")
def permute(g: OnnxGraph, layer: Permute, x: Tensor) -> Tensor:
    return g.op("Transpose", x, perm=layer.order)


@lowers("Normalize")
def normalize(g: OnnxGraph, layer: Normalize, x: Tensor) -> Tensor:
    squares = g.op("ReduceSumSquare", x, axes=layer.axes)
    norms = g.op("Sqrt", g.op("Add", squares, g.floats(layer.eps, "eps")))
    scale = g.floats(doubles(layer.scale).reshape(layer.scale_shape), "scale")
    return g.op("Mul", g.op("Div", x, norms), scale)


@lowers("PriorBox")
def prior_box(g: OnnxGraph, layer: PriorBox, x: Tensor, image: Tensor) -> Tensor:
    """A constant, unless the height or the width is dynamic."""
    if (x.dynamic | image.dynamic).isdisjoint((2, 3)):
        return g.floats(layer.priors(x.shape[2:], image.shape[2:]), "priors")
    rows, columns = g.sizes(x)[2:]
    height, width = layer.image if all(layer.image) else g.sizes(image)[2:]
    extent = g.cast(g.int64([width, height] * 2))
    step = (
        g.floats(layer.step[::-1] * 2)
        if all(layer.step)
        else g.op("Div", extent, g.cast(g.int64([columns, rows] * 2)))
    )
    across = g.op("Mul", g.reshape(_count_up(g, columns), [-1, 1, 1]), g.floats([1, 0, 1, 0]))
    down = g.op("Mul", g.reshape(_count_up(g, rows), [-1, 1, 1, 1]), g.floats([0, 1, 0, 1]))
    cells = g.op("Add", g.op("Add", across, g.floats(layer.offset, "offset")), down)
    pixels = g.op("Add", g.op("Mul", cells, step), g.floats(layer.corners, "corners"))
    boxes = _clipped(g, g.op("Div", pixels, extent), layer.clips)
    variances = g.op("Expand", g.floats(layer.variances, "variances"), g.op("Shape", boxes))
    return g.reshape(g.op("Concat", boxes, variances, axis=0), [1, 2, -1])


def _clipped(g: OnnxGraph, boxes: Tensor, clips: bool) -> Tensor:
    return g.op("Clip", boxes, g.floats(0), g.floats(1)) if clips else boxes


@lowers("DetectionOutput")
def detection_output(g: OnnxGraph, layer: DetectionOutput, *bottoms: Tensor) -> Tensor:
    """With its suppression, and Caffe's (1, 1, N, 7) rows. An `eta` that acts is refused."""
    if layer.eta < 1 and layer.max_overlap > ADAPTS_ABOVE:
        raise ExportError("ONNX's NonMaxSuppression has no eta")
    offsets, scores, priors = bottoms[:3]
    g.watch(offsets, scores, priors)
    batch, classes = g.size(scores, 0), len(layer.labels)
    count = g.measure(priors, 2) // 4 if 2 in priors.dynamic else layer.count
    ranks = _at_most(count, layer.top_k)

    # Each image and class has a list of its best boxes: (lists, ranks, ...).
    scores = g.op("Transpose", g.reshape(scores, [0, -1, layer.classes]), perm=[0, 2, 1])
    scores = g.op("Gather", scores, g.integers(layer.labels), axis=1)
    scores, picks = g.ops("TopK", 2, g.reshape(scores, [-1, 1, count]), g.int64([ranks]))
    boxes = _decode(g, layer, offsets, priors, count)
    picks = g.reshape(picks, [-1, ranks * (classes if layer.box_sets == 1 else 1), 1])
    boxes = g.op("GatherElements", boxes, g.op("Tile", picks, g.int64([1, 1, 4])), axis=1)
    boxes = g.reshape(boxes, [-1, ranks, 4])

    survivors = g.reshape(_suppress(g, layer, boxes, scores, ranks), [-1, classes * ranks])
    if layer.keep_top_k is not None:
        most = g.int64([_at_most(classes * ranks, layer.keep_top_k)])
        survivors = _only(g, survivors, g.ops("TopK", 2, survivors, most)[1], axis=1)

    images = _count_up(g, batch)
    labels = g.op("Tile", g.floats(layer.labels[:, None]), g.int64([batch, ranks]))
    columns = g.op("Tile", images, g.int64([1, classes * ranks])), labels, scores
    parts = [*(g.reshape(column, [-1, 1]) for column in columns), g.reshape(boxes, [-1, 4])]
    return _listed(g, g.op("Concat", *parts, axis=1), g.reshape(survivors, [-1]), images, batch)


def _decode(
    g: OnnxGraph, layer: DetectionOutput, offsets: Tensor, priors: Tensor, count: Size
) -> Tensor:
    """(images · sets, priors, 4), with one set of boxes or one for each of the `labels`."""
    if layer.box_sets > 1:
        offsets = g.reshape(offsets, [0, -1, layer.box_sets, 4])
        offsets = g.op("Gather", offsets, g.integers(layer.labels), axis=2)
        offsets = g.op("Transpose", offsets, perm=[0, 2, 1, 3])
    offsets, both = g.reshape(offsets, [-1, count, 4]), g.reshape(priors, [-1, count, 4])
    priors, variances = g.slice(both, 0, 0, 1), g.slice(both, 0, 1, 2)
    if layer.uses_variances:
        offsets = g.op("Mul", offsets, variances)
    low, high = _halves(g, priors)
    size = g.op("Sub", high, low)
    if layer.coding == "CENTER_SIZE":
        shift, growth = _halves(g, offsets)
        centre = g.op("Mul", g.op("Add", low, high), g.floats(0.5))
        centre = g.op("Add", centre, g.op("Mul", shift, size))
        half = g.op("Mul", g.op("Exp", growth), g.op("Mul", size, g.floats(0.5)))
        boxes = g.op("Concat", g.op("Sub", centre, half), g.op("Add", centre, half), axis=2)
    else:
        if layer.coding == "CORNER_SIZE":
            offsets = g.op("Mul", offsets, g.op("Concat", size, size, axis=2))
        boxes = g.op("Add", priors, offsets)
    return _clipped(g, boxes, layer.clips)


def _halves(g: OnnxGraph, boxes: Tensor) -> tuple[Tensor, Tensor]:
    return g.slice(boxes, 2, 0, 2), g.slice(boxes, 2, 2, 4)


def _suppress(
    g: OnnxGraph, layer: DetectionOutput, boxes: Tensor, scores: Tensor, ranks: Size
) -> Tensor:
    """The scores, flattened, with the lowest float in place of those that fall out."""
    # Runtimes differ on tied and negative scores, so a countdown stands in for the sorted ones.
    countdown = g.op("Sub", g.cast(g.int64([ranks])), _count_up(g, ranks))
    # They also differ on boxes with no area, which to SSD overlap nothing. Those are set apart.
    low, high = _halves(g, boxes)
    has_area = g.op("Greater", g.op("ReduceMin", g.op("Sub", high, low), axes=[2]), g.floats(0))
    apart = g.op("Sub", g.floats([_FAR_AWAY] * 2 + [_FAR_AWAY + 0.5] * 2), countdown)
    boxes = g.op("Where", has_area, boxes, apart)
    passed = g.cast(g.op("Greater", scores, g.floats(layer.threshold, "threshold")))
    order = g.op("Mul", passed, g.reshape(countdown, [-1]))
    limits = g.floats([min(layer.max_overlap, 1)]), g.floats([0.5])
    most = g.int64([_at_most(ranks, layer.keep_top_k)])
    kept = g.op("NonMaxSuppression", boxes, order, most, *limits)
    lists, rank = (g.op("Gather", kept, g.integers(column), axis=1) for column in (0, 2))
    places = g.op("Add", g.op("Mul", lists, g.int64([ranks])), rank)
    return _only(g, g.reshape(scores, [-1]), places, axis=0)


def _only(g: OnnxGraph, scores: Tensor, places: Tensor, axis: int) -> Tensor:
    kept = g.op("GatherElements", scores, places, axis=axis)
    return g.op("ScatterElements", g.op("Min", scores, g.floats(LOWEST)), places, kept, axis=axis)


def _listed(g: OnnxGraph, rows: Tensor, survivors: Tensor, images: Tensor, batch: Size) -> Tensor:
    """The rows that have a score or, if none has, each image's row of −1."""
    lowest = g.floats(LOWEST)
    is_empty = g.op("Equal", g.op("ReduceMax", survivors), lowest)
    blanks = g.op("Pad", images, g.int64([0, 0, 0, 6]), g.floats(-1))
    wanted = g.op("Greater", survivors, lowest), g.op("Expand", is_empty, g.int64([batch]))
    numbers = g.op("NonZero", g.op("Concat", *wanted, axis=0))
    return g.reshape(g.op("Gather", g.op("Concat", rows, blanks, axis=0), numbers), [1, 1, -1, 7])


@samples("DetectionOutput", bottom=0)
def small_offsets(layer: DetectionOutput, shapes: Sequence[Shape], random: Generator) -> Array:
    return random.normal(0, 0.5, shapes[0])


@samples("DetectionOutput", bottom=1)
def passing_scores(layer: DetectionOutput, shapes: Sequence[Shape], random: Generator) -> Array:
    """One in a hundred passes, and at least one of each class."""
    threshold = max(layer.threshold, 0)
    scores = threshold + random.uniform(-0.99, 0.01, shapes[1]).ravel()
    scores[: layer.classes] = threshold + 0.005
    return scores.reshape(shapes[1])


@compares("DetectionOutput", axis=2)
def detections(layer: DetectionOutput, found: Array, expected: Array) -> float | None:
    if not np.array_equal(found[..., :2], expected[..., :2]):
        return np.inf
    if (expected[..., 1] < 0).all():
        return None
    parts = slice(2, 3), slice(3, 7)
    return max(relative_error(found[..., part], expected[..., part]) for part in parts)
