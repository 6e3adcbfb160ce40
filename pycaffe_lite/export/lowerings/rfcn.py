"""R-FCN's layer."""

import numpy as np

from pycaffe_lite.dialects.rfcn.pooling import SMALLEST_SIDE, PSROIPooling
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.regions import Taps, corner_sums, regions_in_the_image
from pycaffe_lite.export.registry import lowers, samples

samples("PSROIPooling", bottom=1)(regions_in_the_image)


@lowers("PSROIPooling")
def psroi_pooling(g: OnnxGraph, layer: PSROIPooling, x: Tensor, regions: Tensor) -> Tensor:
    """Its running sums are in float64."""
    images, _, *sides = g.sizes(x)
    maps = g.reshape(x, [images, layer.outputs, layer.planes, *sides])
    maps = g.op("Transpose", maps, perm=[0, 2, 3, 4, 1])
    sums = g.cast(g.op("Pad", maps, g.int64([0, 0, 1, 1, 0, *[0] * 5])), np.float64)
    sums = g.op("CumSum", g.op("CumSum", sums, g.integers(2)), g.integers(3))

    def taps(first: Tensor, last: Tensor, axis: int) -> Taps:
        start = g.affine(_round_half_away(g, first), layer.scale)
        stop = g.affine(g.affine(_round_half_away(g, last), 1, 1), layer.scale)
        bins, side = (
            layer.bins[axis],
            g.op("Max", g.op("Sub", stop, start), g.floats(SMALLEST_SIDE)),
        )
        step = g.op("Div", side, g.floats(bins))
        marks = g.op("Add", g.op("Mul", g.floats(np.arange(bins + 1)), step), start)
        marks = g.op("Relu", g.op("Min", marks, g.cast(g.int64([sides[axis]]))))
        low, high = g.op("Floor", g.slice(marks, 1, 0, -1)), g.op("Ceil", g.slice(marks, 1, 1))
        lengths = g.op("Sub", high, low)
        share = g.op("Div", g.op("Sign", lengths), g.op("Max", lengths, g.floats(1)))
        edges = (low, g.op("Neg", share)), (high, share)
        return [(g.cast(edge, np.int64), g.cast(weight, np.float64)) for edge, weight in edges]

    shape = images, layer.planes, sides[0] + 1, sides[1] + 1, layer.outputs
    return corner_sums(g, layer, sums, shape, regions, taps)


def _round_half_away(g: OnnxGraph, x: Tensor) -> Tensor:
    """ONNX's Round takes halves to the even side. A Cast cuts off the fraction."""
    return g.cast(g.op("Sub", g.cast(g.affine(x, 2), np.int64), g.cast(x, np.int64)))
