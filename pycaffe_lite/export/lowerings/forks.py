"""The layers of Caffe's forks, apart from those of detectors."""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.random import Generator

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.core.layer import Layer
from pycaffe_lite.errors import ExportError
from pycaffe_lite.export.lowerings.convolution import convolution
from pycaffe_lite.export.lowerings.normalization import batch_norm
from pycaffe_lite.export.onnx_graph import END, OnnxGraph, Size, Tensor
from pycaffe_lite.export.registry import lowers, samples
from pycaffe_lite.layer_types.forks.batch_norms import ScaledBatchNorm
from pycaffe_lite.layer_types.forks.channels import Normalize
from pycaffe_lite.layer_types.forks.rearranging import CropCenter, Permute, ShuffleChannel
from pycaffe_lite.layer_types.forks.resizing import Interp, Resizing, Upsample
from pycaffe_lite.layer_types.normalization import doubles

lowers("ConvolutionDepthwise", "DepthwiseConvolution")(convolution)


@lowers("Permute")
def permute(g: OnnxGraph, layer: Permute, x: Tensor) -> Tensor:
    return g.op("Transpose", x, perm=layer.order)


@lowers("ShuffleChannel")
def shuffle_channel(g: OnnxGraph, layer: ShuffleChannel, x: Tensor) -> Tensor:
    _, channels, *space = g.sizes(x)
    grouped = g.reshape(x, [0, layer.groups, channels // layer.groups, -1])
    return g.reshape(g.op("Transpose", grouped, perm=layer.order), [0, channels, *space])


@lowers("CropCenter")
def crop_center(g: OnnxGraph, layer: CropCenter, x: Tensor) -> Tensor:
    return g.op("Slice", x, g.int64(layer.margins), g.int64(-m or END for m in layer.margins))


@lowers("Axpy")
def axpy(g: OnnxGraph, layer: Layer, a: Tensor, x: Tensor, y: Tensor) -> Tensor:
    if len(a.shape) != len(x.shape):
        a = g.reshape(a, [0, 0, *(1 for _ in x.shape[2:])])
    return g.op("Add", g.op("Mul", a, x), y)


@lowers("Normalize")
def normalize(g: OnnxGraph, layer: Normalize, x: Tensor) -> Tensor:
    """SSD's."""
    squares = g.op("ReduceSumSquare", x, axes=layer.axes)
    norms = g.op("Sqrt", g.op("Add", squares, g.floats(layer.eps, "eps")))
    scale = g.floats(doubles(layer.scale).reshape(layer.scale_shape), "scale")
    return g.op("Mul", g.op("Div", x, norms), scale)


@lowers("BN", "BatchNormScale")
def scaled_batch_norm(g: OnnxGraph, layer: ScaledBatchNorm, x: Tensor) -> Tensor:
    """Frozen, if the layer stores statistics."""
    if layer.averages and not doubles(layer.averages[1]).any():
        raise ExportError("it has never seen data, so it has no statistics to freeze")
    layer.load_averages()
    y = batch_norm(g, layer.plain, x)
    scale, shift = doubles(layer.scale).ravel(), doubles(layer.shift).ravel()
    if y.affine:
        return y.fold(scale, shift)
    per_channel = (-1, *(1 for _ in x.shape[2:]))
    y = g.op("Mul", y, g.floats(scale.reshape(per_channel), "scale"))
    return g.op("Add", y, g.floats(shift.reshape(per_channel), "shift"))


def _out_size(g: OnnxGraph, layer: Resizing, bottoms: Sequence[Tensor]) -> list[Size]:
    return layer.out_size(*(g.sizes(x)[2:] for x in bottoms))


@lowers("Interp")
def interp(g: OnnxGraph, layer: Interp, *bottoms: Tensor) -> Tensor:
    x, p = bottoms[0], layer.spec.interp_param
    shape = g.int64([*g.sizes(x)[:2], *_out_size(g, layer, bottoms)])
    for axis in (2, 3) if layer.cropped else ():
        x = g.slice(x, axis, layer.start, p.pad_end or END)
    settings = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    return g.op("Resize", x, None, None, shape, **settings)


@lowers("Upsample")
def upsample(g: OnnxGraph, layer: Upsample, x: Tensor, mask: Tensor | None = None) -> Tensor:
    """YOLO's, and SegNet's with a mask."""
    if mask is None:
        settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return g.op("Resize", x, None, g.floats([1, 1, *layer.scales]), mode="nearest", **settings)
    g.watch(mask)
    height, width = _out_size(g, layer, [x])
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
    numbers = g.op("Range", g.integers(0), g.op("Gather", n, g.integers(0)), g.integers(1))
    # Sorted by place and then by number, both falling, each place's last value leads its run.
    keys = g.op("Add", g.op("Mul", places, n), numbers)
    order = g.ops("TopK", 2, keys, n, axis=2)[1]
    places, values = (g.op("GatherElements", each, order, axis=2) for each in (places, values))
    before = g.slice(g.op("Pad", places, g.int64([0, 0, 1, 0, 0, 0]), g.integers(-1)), 2, 0, -1)
    return g.op("Where", g.op("Equal", places, before), order, g.op("Add", places, n)), values


@samples("Upsample", bottom=1)
def mask_positions(layer: Upsample, shapes: Sequence[Shape], random: Generator) -> Array:
    return random.integers(prod(layer.out_size(shapes[0][2:])), size=shapes[1])
