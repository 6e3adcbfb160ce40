"""YOLO's layers."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from pycaffe_lite.core import Array, Shape
from pycaffe_lite.dialects.yolo.activations import CEILING, Mish, ReLU6
from pycaffe_lite.dialects.yolo.detection import MAX_GROWTH, YoloOutput
from pycaffe_lite.dialects.yolo.reorg import Reorg
from pycaffe_lite.dialects.yolo.upsample import Upsample
from pycaffe_lite.export.boxes import (
    around,
    cells,
    compare_detections,
    halves,
    list_detections,
    only,
    pick,
    suppress,
)
from pycaffe_lite.export.lowerings.activations import curve, relu
from pycaffe_lite.export.onnx_graph import Candidates, OnnxGraph, Tensor
from pycaffe_lite.export.registry import compares, lowers, samples
from pycaffe_lite.layer_types.boxes import overlaps
from pycaffe_lite.net.comparing import TOLERANCE

_OUTPUTS = "YoloDetectionOutput", "Yolov3DetectionOutput"


@lowers("yolo/Upsample")
def upsample(g: OnnxGraph, layer: Upsample, x: Tensor) -> Tensor:
    settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return g.op("Resize", x, None, g.floats([1, 1, *layer.scales]), mode="nearest", **settings)


@lowers("ReLU6")
def relu6(g: OnnxGraph, layer: ReLU6, x: Tensor) -> Tensor:
    if layer.slope:
        return g.op("Min", relu(g, layer, x), g.floats(CEILING))
    return g.op("Clip", x, g.floats(0), g.floats(CEILING))


@lowers("Mish")
def mish(g: OnnxGraph, layer: Mish, x: Tensor) -> Tensor:
    return curve(g, x, g.op("Mul", x, g.op("Tanh", g.op("Softplus", x))))


@lowers("Reorg")
def reorg(g: OnnxGraph, layer: Reorg, x: Tensor) -> Tensor:
    s, channels, (height, width) = layer.stride, x.shape[1], g.sizes(x)[2:]
    if layer.reverses:
        return g.op("DepthToSpace", x, blocksize=s)
    x = g.reshape(x, [0, channels // s**2, height * s, width * s])
    x = g.op("SpaceToDepth", x, blocksize=s)
    return g.reshape(x, [0, channels * s**2, height // s, width // s])


@lowers(*_OUTPUTS)
def detection_output(g: OnnxGraph, layer: YoloOutput, *grids: Tensor) -> Tensor:
    """With its suppression, and Caffe's (1, 1, N, 7) rows."""
    g.watch(*grids)
    parts = (_candidates(g, layer, *each) for each in zip(grids, layer.anchors, strict=True))
    rows = g.op("Concat", *parts, axis=1)
    columns = {
        "boxes": (rows, range(2, 6)),
        "scores": (rows, range(1, 2)),
        "labels": (rows, range(1)),
    }
    g.candidates[g.scope] = Candidates(range(1, layer.classes + 1), columns)
    count = layer.boxes * sum(g.size(x, 2) * g.size(x, 3) for x in grids)
    scores, picks = g.ops(
        "TopK", 2, g.reshape(g.slice(rows, 2, 1, 2), [0, 1, -1]), g.int64([count])
    )
    rows = pick(g, rows, picks, 6)
    labels, boxes = g.slice(rows, 2, 0, 1), g.slice(rows, 2, 2)
    passed = g.op("Greater", scores, g.floats(layer.threshold, "threshold"))
    kept = suppress(g, boxes, passed, count, layer.max_overlap)
    scores = only(g, g.reshape(scores, [-1]), kept)
    return list_detections(g, labels, scores, boxes, g.size(grids[0], 0))


def _candidates(g: OnnxGraph, layer: YoloOutput, grid: Tensor, anchors: Array) -> Tensor:
    """(class + 1, score, x1, y1, x2, y2) for each image and box of one bottom."""
    height, width = g.sizes(grid)[2:]
    x = g.reshape(g.op("Transpose", grid, perm=[0, 2, 3, 1]), [0, -1, layer.box_depth])

    def channels(*which: int) -> Tensor:
        return g.op("Gather", x, g.integers(which), axis=2)

    shifts, growth = halves(g, channels(*layer.box_channels))
    starts = g.op("Tile", cells(g, height, width), g.int64([1, layer.boxes, 1]))
    centres = g.op("Add", g.reshape(starts, [-1, 2]), g.op("Sigmoid", shifts))
    sizes = g.op("Tile", g.floats(anchors, "anchors"), g.int64([height * width, 1]))
    sizes = g.op("Mul", g.op("Exp", g.op("Min", growth, g.floats(MAX_GROWTH))), sizes)
    boxes = g.op("Div", around(g, centres, sizes), g.cast(g.int64([width, height] * 2)))

    classes = g.slice(x, 2, layer.objectness_channel + 1)
    if layer.has_softmax:
        chance = g.op("ReduceMax", g.op("Softmax", classes, axis=2), axes=[2])
    else:
        chance = g.op("Sigmoid", g.op("ReduceMax", classes, axes=[2]))
    scores = g.op("Mul", g.op("Sigmoid", channels(layer.objectness_channel)), chance)
    if layer.doubt_channels:
        doubt = g.op("ReduceMean", g.op("Sigmoid", channels(*layer.doubt_channels)), axes=[2])
        scores = g.op("Mul", scores, g.affine(doubt, -1, 1))
    labels = g.affine(g.cast(g.op("ArgMax", classes, axis=2)), 1, 1)
    return g.op("Concat", labels, scores, boxes, axis=2)


def few_objects(layer: YoloOutput, shapes: Sequence[Shape], random: Generator) -> Array:
    """Up to a few hundred boxes are likely objects, and the first is a sure one."""
    batch, _, height, width = shapes[0]
    x = random.normal(0, 0.5, (batch, layer.boxes, layer.box_depth, height * width))
    objectness, classes = x[:, :, layer.objectness_channel], x[:, :, layer.objectness_channel + 1 :]
    objectness += np.where(random.random(objectness.shape) < 200 / objectness[0].size, 1, -20)
    classes *= 10
    x[0, 0, layer.doubt_channels, 0], objectness[0, 0, 0], classes[0, 0, 0, 0] = -20, 20, 50
    return x.reshape(shapes[0])


def detections(layer: YoloOutput, found: Array, expected: Array) -> float | None:
    """Runtimes round the scores in their own ways, so near ties may go to another box."""
    error = compare_detections(layer, found, expected)
    if error is None or error <= TOLERANCE:
        return error
    rows = found[0, 0, found[0, 0, :, 1] > 0]
    return max(
        _replayed(layer, candidates, rows[rows[:, 0] == image, 1:])
        for image, candidates in enumerate(layer.candidates)
    )


def _replayed(layer: YoloOutput, candidates: Array, rows: Array) -> float:
    """How far one image's rows lie from the net's boxes, if suppression could have chosen them."""
    scores, boxes, worst = candidates[:, 1], np.asfortranarray(candidates[:, 2:]), 0.0
    allowed, needed = scores > layer.threshold - TOLERANCE, scores > layer.threshold + TOLERANCE
    for row in rows:
        floor = scores.max(initial=0, where=needed) - TOLERANCE
        near = np.flatnonzero(allowed & (scores >= floor) & (abs(scores - row[1]) <= TOLERANCE))
        if not len(near):
            return np.inf
        errors = abs(candidates[near] - row).max(1) / max(1, abs(row[2:]).max())
        errors[candidates[near, 0] != row[0]] = np.inf
        chosen, worst = near[errors.argmin()], max(worst, float(errors.min()))
        overlap = overlaps(boxes, boxes[chosen])
        allowed &= overlap <= layer.max_overlap + TOLERANCE
        needed &= overlap <= layer.max_overlap - TOLERANCE
        allowed[chosen] = needed[chosen] = False
    return np.inf if needed.any() else worst


for _kind in _OUTPUTS:
    samples(_kind, bottom=0)(few_objects)
    compares(_kind, axis=2)(detections)
