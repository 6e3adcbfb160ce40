"""Fully connected layers, on features or on indices."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from pycaffe_lite.core import Array, Blob, Shape
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.registry import lowers, samples
from pycaffe_lite.layer_types.dense import Embed, InnerProduct


def project(g: OnnxGraph, x: Tensor, axis: int, w: Array, bias: Blob | None = None) -> Tensor:
    """x Wᵀ + b, with all axes from `axis` on flattened into one."""
    if len(x.shape) != axis + 1:
        x = g.reshape(x, [*[0] * axis, w.shape[1]])
    return _biased(g, g.op("MatMul", x, g.floats(w.T, "weight")), bias)


def _biased(g: OnnxGraph, x: Tensor, bias: Blob | None) -> Tensor:
    return g.op("Add", x, g.floats(bias, "bias")) if bias else x


@lowers("InnerProduct")
def inner_product(g: OnnxGraph, layer: InnerProduct, x: Tensor) -> Tensor:
    weight = layer.matrix()
    if layer.axis != 1:
        return project(g, x, layer.axis, weight, layer.bias)
    w, b = g.floats(weight, "weight"), g.floats(layer.bias or np.zeros(layer.fan_out), "bias")
    y = g.op("Gemm", x if len(x.shape) == 2 else g.op("Flatten", x, axis=1), w, b, transB=1)
    y.affine = w, b
    return y


@lowers("Embed")
def embed(g: OnnxGraph, layer: Embed, x: Tensor) -> Tensor:
    """Takes its indices as floats, as Caffe does."""
    g.watch(x)
    rows = g.op("Gather", g.floats(layer.weight, "weight"), g.cast(x, np.int64), axis=0)
    return _biased(g, rows, layer.bias)


@samples("Embed", bottom=0)
def indices(layer: Embed, shapes: Sequence[Shape], random: Generator) -> Array:
    return random.integers(layer.rows, size=shapes[0])
