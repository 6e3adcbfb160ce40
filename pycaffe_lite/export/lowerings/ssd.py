"""SSD's layers."""

from collections.abc import Sequence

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
from pycaffe_lite.export.registry import compares, lowers, samples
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
    extent = g.cast(g.int64([width, height] * 2))
    step = (
        g.floats(layer.step[::-1] * 2)
        if all(layer.step)
        else g.op("Div", extent, g.cast(g.int64([columns, rows] * 2)))
    )
    centres = g.op("Add", cells(g, rows, columns), g.floats(layer.offset, "offset"))
    pixels = g.op(
        "Add",
        g.op("Mul", g.op("Concat", centres, centres, axis=2), step),
        g.floats(layer.corners, "corners"),
    )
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
    ranks = at_most(count, layer.top_k)

    # Each image and class has a list of its best boxes: (lists, ranks, ...).
    scores = g.op("Transpose", g.reshape(scores, [0, -1, layer.classes]), perm=[0, 2, 1])
    scores = g.op("Gather", scores, g.integers(layer.labels), axis=1)
    scores, picks = g.ops("TopK", 2, g.reshape(scores, [-1, 1, count]), g.int64([ranks]))
    boxes = _decode(g, layer, offsets, priors, count)
    picks = g.reshape(picks, [-1, ranks * (classes if layer.box_sets == 1 else 1)])
    boxes = g.reshape(pick(g, boxes, picks), [-1, ranks, 4])

    passed = g.op("Greater", scores, g.floats(layer.threshold, "threshold"))
    kept = suppress(g, boxes, passed, ranks, layer.max_overlap, layer.keep_top_k)
    scores = g.reshape(only(g, g.reshape(scores, [-1]), kept), [-1, classes * ranks])
    if layer.keep_top_k is not None:
        most = g.int64([at_most(classes * ranks, layer.keep_top_k)])
        scores = only(g, scores, g.ops("TopK", 2, scores, most)[1], axis=1)
    labels = g.op("Tile", g.floats(layer.labels[:, None]), g.int64([batch, ranks]))
    return list_detections(g, labels, scores, boxes, batch)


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
    return _clipped(g, decode(g, offsets, priors, layer.coding), layer.clips)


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


compares("DetectionOutput", axis=2)(compare_detections)
