"""Layers that move values without computing new ones."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod

import numpy as np
from numpy.random import Generator

from pycaffe_lite.core import Array, Layer, Shape
from pycaffe_lite.export.onnx_graph import END, OnnxGraph, Size, Tensor
from pycaffe_lite.export.registry import compares, lowers, samples
from pycaffe_lite.layer_types.routing import Concat, LearnedBlob, Slice
from pycaffe_lite.layer_types.shaping import Crop, Flatten, Reshape, Tile
from pycaffe_lite.layer_types.sources import DummyData
from pycaffe_lite.net.comparing import relative_error


@lowers("Split")
def split(g: OnnxGraph, layer: Layer, x: Tensor) -> list[Tensor]:
    return [x] * len(layer.spec.top)


@lowers("Silence")
def silence(g: OnnxGraph, layer: Layer, *bottoms: Tensor) -> list[Tensor]:
    """Dropped, with whatever only it reads, unless the net has no other output."""
    return []


@lowers("Parameter")
def parameter(g: OnnxGraph, layer: LearnedBlob) -> Tensor:
    return g.floats(layer.weight, "weight")


@lowers("DummyData")
def dummy_data(g: OnnxGraph, layer: DummyData) -> list[Tensor]:
    """A constant, if its filler is constant and the net has another input. If not, an input."""
    tops = zip(layer.fillers, g.top_shapes, strict=True)
    return [g.floats(np.full(shape, filler.value, np.float32)) for filler, shape in tops]


@lowers("Concat")
def concat(g: OnnxGraph, layer: Concat, *bottoms: Tensor) -> Tensor:
    if len(bottoms) == 1:
        return bottoms[0]
    return g.op("Concat", *g.aligned(bottoms, but=layer.axis), axis=layer.axis)


@lowers("Slice")
def slices(g: OnnxGraph, layer: Slice, x: Tensor) -> list[Tensor]:
    count = len(layer.spec.top)
    equal = [g.size(x, layer.axis) // count * n for n in range(1, count)]
    cuts: list[Size] = [0, *(layer.spec.slice_param.slice_point or equal), END]
    return [g.slice(x, layer.axis, start, stop) for start, stop in pairwise(cuts)]


@lowers("Flatten")
def flatten(g: OnnxGraph, layer: Flatten, x: Tensor) -> Tensor:
    start, stop = layer.axes.start, layer.axes.stop
    merged = prod(x.shape[start:stop]) if x.dynamic.isdisjoint(layer.axes) else -1
    return g.reshape(x, [*[0] * start, merged, *g.sizes(x)[stop:]])


@lowers("Reshape")
def reshape(g: OnnxGraph, layer: Reshape, x: Tensor) -> Tensor:
    dims = layer.spec.reshape_param.shape.dim
    return g.reshape(x, [*[0] * layer.axes.start, *dims, *g.sizes(x)[layer.axes.stop :]])


@lowers("Tile")
def tile(g: OnnxGraph, layer: Tile, x: Tensor) -> Tensor:
    repeats = (layer.tiles if axis == layer.axis else 1 for axis in range(len(x.shape)))
    return g.op("Tile", x, g.int64(repeats))


@lowers("Crop")
def crop(g: OnnxGraph, layer: Crop, x: Tensor, model: Tensor) -> Tensor:
    axes = range(layer.axis, len(x.shape))
    starts = [layer.region[axis].start for axis in axes]
    stops = [start + g.size(model, axis) for axis, start in zip(axes, starts, strict=True)]
    return g.op("Slice", x, g.int64(starts), g.int64(stops), g.int64(axes))


@lowers("BatchReindex")
def batch_reindex(g: OnnxGraph, layer: Layer, x: Tensor, index: Tensor) -> Tensor:
    g.watch(index)
    return g.op("Gather", x, g.cast(index, np.int64), axis=0)


@samples("BatchReindex", bottom=1)
def sample_numbers(layer: Layer, shapes: Sequence[Shape], random: Generator) -> Array:
    return random.integers(shapes[0][0], size=shapes[1])


@lowers("Filter")
def filters(g: OnnxGraph, layer: Layer, *bottoms: Tensor) -> list[Tensor]:
    g.watch(bottoms[-1])
    kept = g.cast(g.reshape(bottoms[-1], [-1]), np.bool_)
    return [g.op("Compress", x, kept, axis=0) for x in bottoms[:-1]]


@samples("Filter", bottom=-1)
def every_other_sample(layer: Layer, shapes: Sequence[Shape], random: Generator) -> Array:
    return np.resize([1, 0], shapes[-1])


@compares("Filter", axis=0)
def kept_samples(layer: Layer, found: Array, expected: Array) -> float | None:
    return relative_error(found, expected) if found.size or expected.size else None
