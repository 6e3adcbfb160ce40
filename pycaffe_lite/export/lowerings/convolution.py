"""Convolution, its transpose, and the laying out of its windows."""

from collections.abc import Callable
from math import prod

import numpy as np

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.registry import lowers
from pycaffe_lite.layer_types.convolution import ConvolutionBase, Im2col, Sliding


@lowers("Convolution")
def convolution(g: OnnxGraph, layer: ConvolutionBase, *bottoms: Tensor) -> list[Tensor]:
    return [_filter(g, "Conv", layer, x, _end_pads(layer, x)) for x in bottoms]


@lowers("Deconvolution")
def deconvolution(g: OnnxGraph, layer: ConvolutionBase, *bottoms: Tensor) -> list[Tensor]:
    return [_filter(g, "ConvTranspose", layer, x, layer.window.pad) for x in bottoms]


@lowers("Im2col")
def im2col(g: OnnxGraph, layer: Im2col, x: Tensor) -> Tensor:
    kernel = layer.window.kernel
    one_tap_each = g.floats(np.eye(prod(kernel)).reshape(-1, 1, *(kernel or (1,))), "weight")
    geometry = _geometry(layer, _end_pads(layer, x))
    return _as_batch(g, layer, x, 1, lambda planes: g.op("Conv", planes, one_tap_each, **geometry))


def _filter(g: OnnxGraph, op: str, layer: ConvolutionBase, x: Tensor, end_pads: Shape) -> Tensor:
    weight, has_space = layer.weight.values.read_on_host(), bool(layer.window.kernel)
    w = g.floats(weight if has_space else weight[..., None], "weight")
    bias = layer.bias.values.read_on_host().ravel() if layer.bias else np.zeros(layer.filters)
    b = g.floats(bias, "bias")

    def apply(batch: Tensor) -> Tensor:
        return g.op(op, batch, w, b, group=layer.groups, **_geometry(layer, end_pads))

    if layer.axis != 1 or not has_space:
        return _as_batch(g, layer, x, layer.channels, apply)
    y = apply(x)
    y.affine = (w, b) if op == "Conv" else None
    return y


def _geometry(layer: Sliding, end_pads: Shape) -> dict[str, Shape]:
    win = layer.window
    if not win.kernel:
        return {"kernel_shape": (1,)}
    steps = {"strides": win.stride, "dilations": win.dilation}
    return {"kernel_shape": win.kernel, "pads": win.pad + end_pads, **steps}


def _as_batch(
    g: OnnxGraph, layer: Sliding, x: Tensor, channels: int, apply: Callable[[Tensor], Tensor]
) -> Tensor:
    """ONNX takes one axis before the channels, and at least one after them."""
    sizes = g.sizes(x)
    y = apply(g.reshape(x, [-1, channels, *(sizes[layer.axis + 1 :] or [1])]))
    out_size = [g.measure(y, 2 + i) for i in range(len(layer.window.kernel))]
    return g.reshape(y, [*sizes[: layer.axis], -1, *out_size])


def _end_pads(layer: Sliding, x: Tensor) -> Shape:
    """On an input that is smaller than the window, Caffe pads as far as the window needs."""
    win, size = layer.window, x.shape[layer.axis + 1 :]
    overhang = enumerate(win.overhang(size, layer.out_size(size)), layer.axis + 1)
    return tuple(map(max, win.pad, (0 if axis in x.dynamic else n for axis, n in overhang)))
