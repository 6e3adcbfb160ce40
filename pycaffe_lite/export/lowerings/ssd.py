"""SSD's layers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from numpy.random import Generator

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.dialects.ssd.detection import DetectionOutput
from pycaffe_lite.dialects.ssd.normalize import Normalize
from pycaffe_lite.dialects.ssd.permute import Permute
from pycaffe_lite.dialects.ssd.priors import PriorBox
from pycaffe_lite.errors import ExportError
from pycaffe_lite.export.boxes import (
    at_most,
    cells,
    compare_detections,
    decode,
    list_detections,
    only,
    pick,
    suppress,
)
from pycaffe_lite.export.onnx_graph import OnnxGraph, Size, Tensor
from pycaffe_lite.export.registry import Function, compares, lowers, samples
from pycaffe_lite.layer_types.boxes import ADAPTS_ABOVE
from pycaffe_lite.layer_types.normalization import doubles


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
    extent = g.cast(g.int64([width, height]))
    step = (
        g.floats(layer.step[::-1])
        if all(layer.step)
        else g.op("Div", extent, g.cast(g.int64([columns, rows])))
    )
    centres = g.op("Add", cells(g, rows, columns), g.floats(layer.centres, "centres"))
    centres = g.op("Mul", centres, step)
    pixels = g.op("Add", g.op("Concat", centres, centres, axis=2), g.floats(layer.corners))
    boxes = g.op("Div", pixels, g.op("Concat", extent, extent, axis=0))
    if layer.bounds:
        least, most = map(g.floats, layer.bounds)
        boxes = g.op("Min", g.op("Max", boxes, least), most)
    variances = g.op("Expand", g.floats(layer.variances, "variances"), g.op("Shape", boxes))
    return g.reshape(g.op("Concat", boxes, variances, axis=0), [1, 2, -1])


def _clipped(g: OnnxGraph, boxes: Tensor, clips: bool) -> Tensor:
    return g.op("Clip", boxes, g.floats(0), g.floats(1)) if clips else boxes


class Priors(NamedTuple):
    """Boxes and their variances, as (1 or images, total, 4)."""

    boxes: Tensor
    variances: Tensor
    total: Size


def read_priors(g: OnnxGraph, layer: DetectionOutput, priors: Tensor) -> Priors:
    count = g.measure(priors, 2) // 4 if 2 in priors.dynamic else layer.count
    both = g.reshape(priors, [-1, count, 4])
    return Priors(g.slice(both, 0, 0, 1), g.slice(both, 0, 1, 2), count)


def moved(g: OnnxGraph, layer: DetectionOutput, offsets: Tensor, priors: Priors) -> Tensor:
    if layer.uses_variances:
        offsets = g.op("Mul", offsets, priors.variances)
    return _clipped(g, decode(g, offsets, priors.boxes, layer.coding), layer.clips)


def lowers_detector(kind: str) -> Callable[[Function], Function]:
    """As `lowers`, and has the check treat that kind of layer as it does SSD's."""
    samples(kind, bottom=0)(small_offsets)
    samples(kind, bottom=1)(passing_scores)
    compares(kind, axis=2)(compare_detections)
    return lowers(kind)


def detect(
    g: OnnxGraph,
    layer: DetectionOutput,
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
    boxes = move(g, layer, g.reshape(offsets, [0, -1, width]), priors)

    # Each image and class has a list of its best boxes: (lists, ranks, ...).
    scores = g.op("Transpose", g.reshape(scores, [0, -1, layer.classes]), perm=[0, 2, 1])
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


def small_offsets(layer: DetectionOutput, shapes: Sequence[Shape], random: Generator) -> Array:
    return random.normal(0, 0.5, shapes[0])


def passing_scores(layer: DetectionOutput, shapes: Sequence[Shape], random: Generator) -> Array:
    """One in a hundred passes, and at least one of each class."""
    threshold = max(layer.threshold, 0)
    scores = threshold + random.uniform(-0.99, 0.01, shapes[1]).ravel()
    scores[: layer.classes] = threshold + 0.005
    return scores.reshape(shapes[1])


@lowers_detector("DetectionOutput")
def detection_output(g: OnnxGraph, layer: DetectionOutput, *bottoms: Tensor) -> Tensor:
    """With its suppression, and Caffe's (1, 1, N, 7) rows. An `eta` that acts is refused."""
    offsets, scores, priors = bottoms[:3]
    g.watch(offsets, scores, priors)
    return detect(g, layer, offsets, scores, read_priors(g, layer, priors))
