"""Cascade R-CNN's layer."""

import numpy as np

from pycaffe_lite.dialects.cascade import ROIAlign
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.regions import Taps, corner_sums, regions_in_the_image
from pycaffe_lite.export.registry import lowers, samples

samples("ROIAlign", bottom=1)(regions_in_the_image)


@lowers("ROIAlign")
def roi_align(g: OnnxGraph, layer: ROIAlign, x: Tensor, regions: Tensor) -> Tensor:
    """ONNX's RoiAlign takes its samples elsewhere, and has other rules at the image's border."""
    images, channels, *sides = g.sizes(x)

    def taps(first: Tensor, last: Tensor, axis: int) -> Taps:
        start, stop = (g.affine(pixel, layer.scale, -0.5) for pixel in (first, last))
        bins, size = layer.bins[axis], g.cast(g.int64([sides[axis]]))
        step = g.op("Div", g.op("Sub", stop, start), g.floats(bins - 1))
        marks = g.op("Add", g.op("Mul", g.floats(np.arange(bins)), step), start)
        within = g.op("Max", g.op("Min", marks, g.affine(size, 1, -0.5)), g.floats(-0.5))
        counts = g.cast(g.op("And", g.op("Greater", stop, start), g.op("Equal", marks, within)))
        marks = g.op("Relu", g.op("Min", marks, g.affine(size, 1, -1)))
        before, after = g.op("Floor", marks), g.op("Ceil", marks)
        share = g.op("Mul", g.op("Sub", marks, before), counts)
        pairs = (before, g.op("Sub", counts, share)), (after, share)
        return [(g.cast(place, np.int64), weight) for place, weight in pairs]

    table = g.op("Transpose", x, perm=[0, 2, 3, 1])
    return corner_sums(g, layer, table, (images, 1, *sides, channels), regions, taps)
