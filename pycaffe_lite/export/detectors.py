"""The ONNX form that the forks' DetectionOutput layers share, and how to check it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from numpy.random import Generator

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.backends.reference.suppression import ADAPTS_ABOVE
from pycaffe_lite.errors import ExportError
from pycaffe_lite.export.boxes import (
    at_most,
    compare_detections,
    decode,
    list_detections,
    only,
    pick,
    suppress,
)
from pycaffe_lite.export.onnx_graph import Candidates, OnnxGraph, Size, Tensor
from pycaffe_lite.export.registry import Function, compares, lowers, samples
from pycaffe_lite.layer_types.detector import Detector


def _clipped(g: OnnxGraph, boxes: Tensor, clips: bool) -> Tensor:
    return g.op("Clip", boxes, g.floats(0), g.floats(1)) if clips else boxes


class Priors(NamedTuple):
    """Boxes and their variances, as (1 or images, total, 4)."""

    boxes: Tensor
    variances: Tensor
    total: Size


def read_priors(g: OnnxGraph, layer: Detector, priors: Tensor) -> Priors:
    count = g.measure(priors, 2) // 4 if 2 in priors.dynamic else layer.count
    both = g.reshape(priors, [-1, count, 4])
    return Priors(g.slice(both, 0, 0, 1), g.slice(both, 0, 1, 2), count)


def moved(g: OnnxGraph, layer: Detector, offsets: Tensor, priors: Priors) -> Tensor:
    if layer.uses_variances:
        offsets = g.op("Mul", offsets, priors.variances)
    return _clipped(g, decode(g, offsets, priors.boxes, layer.coding), layer.clips)


def lowers_detector(kind: str) -> Callable[[Function], Function]:
    """As `lowers`, and has the check treat that kind of layer as a Detector."""
    samples(kind, bottom=0)(small_offsets)
    samples(kind, bottom=1)(passing_scores)
    compares(kind, axis=2)(compare_detections)
    return lowers(kind)


def detect(
    g: OnnxGraph,
    layer: Detector,
    offsets: Tensor,
    scores: Tensor,
    priors: Priors,
    move: Callable[..., Tensor] = moved,
) -> Tensor:
    """The whole top. `offsets` is the layer's own bottom; `move` decodes boxes, as `moved` does."""
    if layer.eta < 1 and layer.max_overlap > ADAPTS_ABOVE:
        raise ExportError("ONNX's NonMaxSuppression has no eta")
    batch, classes, count = g.size(offsets, 0), len(layer.labels), priors.total
    ranks, width = at_most(count, layer.top_k), layer.box_size

    sets = 1 if layer.box_sets == 1 else classes
    if layer.box_sets > 1:  # Each label's boxes follow those of the one before.
        offsets = g.reshape(offsets, [0, -1, layer.box_sets, width])
        offsets = g.op("Gather", offsets, g.integers(layer.labels), axis=2)
        offsets = g.op("Transpose", offsets, perm=[0, 2, 1, 3])
        boxes, variances = (g.op("Tile", x, g.int64([1, sets, 1])) for x in priors[:2])
        priors = Priors(boxes, variances, sets * count)
    boxes = move(g, layer, g.reshape(offsets, [0, priors.total, width]), priors)
    scores = g.reshape(scores, [0, count, layer.classes])
    parts = {"boxes": (boxes, range(width)), "scores": (scores, range(layer.classes))}
    g.candidates[g.scope] = Candidates(layer.labels.tolist(), parts)

    # Each image and class has a list of its best boxes: (lists, ranks, ...).
    scores = g.op("Transpose", scores, perm=[0, 2, 1])
    scores = g.op("Gather", scores, g.integers(layer.labels), axis=1)
    scores, picks = g.ops("TopK", 2, g.reshape(scores, [-1, 1, count]), g.int64([ranks]))
    picks = g.reshape(picks, [-1, ranks * (classes // sets)])
    boxes = pick(g, g.reshape(boxes, [-1, count, width]), picks, width)
    boxes = g.reshape(boxes, [-1, ranks, width])

    passed = g.op("Greater", scores, g.floats(layer.threshold, "threshold"))
    corners = g.slice(boxes, 2, 0, 4) if width > 4 else boxes
    kept = suppress(g, corners, passed, ranks, layer.max_overlap, layer.keep_top_k)
    scores = g.reshape(only(g, g.reshape(scores, [-1]), kept), [-1, classes * ranks])
    if layer.keep_top_k is not None:
        most = g.int64([at_most(classes * ranks, layer.keep_top_k)])
        scores = only(g, scores, g.ops("TopK", 2, scores, most)[1], axis=1)
    labels = g.op("Tile", g.floats(layer.labels[:, None]), g.int64([batch, ranks]))
    return list_detections(g, labels, scores, boxes, batch, width)


def small_offsets(layer: Detector, shapes: Sequence[Shape], random: Generator) -> Array:
    return random.normal(0, 0.5, shapes[0])


def passing_scores(layer: Detector, shapes: Sequence[Shape], random: Generator) -> Array:
    """One in a hundred passes, and at least one of each class."""
    threshold = max(layer.threshold, 0)
    scores = threshold + random.uniform(-0.99, 0.01, shapes[1]).ravel()
    scores[: layer.classes] = threshold + 0.005
    return scores.reshape(shapes[1])


def detection_output(
    g: OnnxGraph, layer: Detector, *bottoms: Tensor, move: Callable[..., Tensor] = moved
) -> Tensor:
    """With its suppression, and Caffe's (1, 1, N, 7) rows. An `eta` that acts is refused."""
    offsets, scores, priors = bottoms[:3]
    g.watch(offsets, scores, priors)
    return detect(g, layer, offsets, scores, read_priors(g, layer, priors), move)
