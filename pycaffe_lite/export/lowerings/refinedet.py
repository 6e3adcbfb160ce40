"""RefineDet's layer."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from pycaffe_lite.core import Array, Shape
from pycaffe_lite.dialects.refinedet import DetectionOutput
from pycaffe_lite.export.boxes import decode
from pycaffe_lite.export.detectors import detect, lowers_detector, read_priors, small_offsets
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.registry import samples

_KIND = "refinedet/DetectionOutput"


@lowers_detector(_KIND)
def detection_output(g: OnnxGraph, layer: DetectionOutput, *bottoms: Tensor) -> Tensor:
    g.watch(*bottoms)
    offsets, scores, priors = *bottoms[:2], read_priors(g, layer, bottoms[2])
    if len(bottoms) > 3:
        objectness = g.slice(g.reshape(bottoms[3], [0, -1, 2]), 2, 1)
        is_empty = g.op("Less", objectness, g.floats(layer.objectness, "objectness"))
        nothing = g.floats(np.arange(layer.classes) == 0)
        scores = g.op("Where", is_empty, nothing, g.reshape(scores, [0, -1, layer.classes]))
    if len(bottoms) > 4:
        first = g.reshape(bottoms[4], [0, -1, 4])
        first = g.op("Mul", first, priors.variances) if layer.uses_variances else first
        priors = priors._replace(boxes=decode(g, first, priors.boxes, layer.coding))
    return detect(g, layer, offsets, scores, priors)


@samples(_KIND, bottom=3)
def mostly_objects(layer: DetectionOutput, shapes: Sequence[Shape], random: Generator) -> Array:
    """Three in four pass, and so does the first prior, which the scores' sampler relies on."""
    margins = random.uniform(-0.1, 0.3, shapes[3])
    margins.flat[1] = 0.1
    return layer.objectness + margins


samples(_KIND, bottom=4)(small_offsets)
