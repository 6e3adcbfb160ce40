"""SegNet's layers."""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.random import Generator

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.dialects.segnet.upsample import Upsample
from pycaffe_lite.export.lowerings.scaled_batch_norm import scaled_batch_norm
from pycaffe_lite.export.onnx_graph import OnnxGraph, Size, Tensor
from pycaffe_lite.export.registry import lowers, samples

lowers("segnet/BN")(scaled_batch_norm)


@lowers("segnet/Upsample")
def upsample(g: OnnxGraph, layer: Upsample, x: Tensor, mask: Tensor) -> Tensor:
    g.watch(mask)
    height, width = layer.out_size(g.sizes(x)[2:])
    places, values = (g.reshape(bottom, [0, 0, -1]) for bottom in (mask, x))
    places, spare = g.cast(places, np.int64), 0 if mask.is_distinct else prod(g.sizes(x)[2:])
    if not mask.is_distinct:
        places, values = _without_repeats(g, places, values, spare)
    zeros = g.op("ConstantOfShape", g.int64([*g.sizes(x)[:2], spare + height * width]))
    y = g.op("ScatterElements", zeros, places, values, axis=2)
    return g.reshape(y if mask.is_distinct else g.slice(y, 2, spare), [0, 0, height, width])


def _without_repeats(
    g: OnnxGraph, places: Tensor, values: Tensor, count: Size
) -> tuple[Tensor, Tensor]:
    """ONNX does not say which of several values for one place stays, where SegNet keeps the last.

    So all places move up by `count`, and each loser gets one of its own below them.
    """
    n = g.int64([count])
    # Sorted by place and then by number, both falling, each place's last value leads its run.
    keys = g.op("Add", g.op("Mul", places, n), g.arange(count))
    order = g.ops("TopK", 2, keys, n, axis=2)[1]
    places, values = (g.op("GatherElements", each, order, axis=2) for each in (places, values))
    before = g.slice(g.op("Pad", places, g.int64([0, 0, 1, 0, 0, 0]), g.integers(-1)), 2, 0, -1)
    return g.op("Where", g.op("Equal", places, before), order, g.op("Add", places, n)), values


@samples("segnet/Upsample", bottom=1)
def mask_positions(layer: Upsample, shapes: Sequence[Shape], random: Generator) -> Array:
    return random.integers(prod(layer.out_size(shapes[0][2:])), size=shapes[1])
