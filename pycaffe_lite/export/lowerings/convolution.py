"""Convolution, its transpose, and the laying out of its windows."""

from math import prod

import numpy as np

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.core.blob import Blob
from pycaffe_lite.export.graph import Graph, Value
from pycaffe_lite.export.registry import lowers
from pycaffe_lite.layers.convolution import Filtering, Im2col, Sliding


@lowers("Convolution")
def convolution(g: Graph, layer: Filtering, *bottoms: Value) -> list[Value]:
    w = layer.weight.values.read_on_host()
    return [_slide(g, "Conv", layer, x, w, layer.bias, layer.filters) for x in bottoms]


@lowers("Deconvolution")
def deconvolution(g: Graph, layer: Filtering, *bottoms: Value) -> list[Value]:
    w = layer.weight.values.read_on_host()
    return [_slide(g, "ConvTranspose", layer, x, w, layer.bias, layer.filters) for x in bottoms]


@lowers("Im2col")
def im2col(g: Graph, layer: Im2col, x: Value) -> Value:
    kernel = layer.window.kernel
    one_tap_each = np.tile(np.eye(prod(kernel), dtype=np.float32), (layer.channels, 1))
    return _slide(
        g, "Conv", layer, x, one_tap_each.reshape(-1, 1, *kernel), None, len(one_tap_each)
    )


def _slide(
    g: Graph, op: str, layer: Sliding, x: Value, weight: Array, bias: Blob | None, filters: int
) -> Value:
    win, axis = layer.window, layer.axis
    w, b = g.floats(weight, "weight"), g.floats(bias or np.zeros(filters), "bias")
    attributes: dict[str, int | Shape] = {
        "group": (layer.channels if op == "Conv" else filters) // weight.shape[1],
        "kernel_shape": win.kernel or (1,),
    }
    if win.kernel:
        end_pads = _end_pads(layer, x) if op == "Conv" else win.pad
        attributes |= {"strides": win.stride, "dilations": win.dilation, "pads": win.pad + end_pads}
    else:  # ONNX needs a spatial axis.
        w = g.floats(weight[..., None], "weight")
    if axis == 1 and win.kernel:
        y = g.op(op, x, w, b, **attributes)
        y.affine = (w, b) if op == "Conv" else None
        return y
    sizes = g.sizes(x)
    batch = g.reshape(x, [-1, layer.channels, *(sizes[axis + 1 :] or [1])])
    y = g.op(op, batch, w, b, **attributes)
    out_size = [g.measure(y, 2 + i) for i in range(len(win.kernel))]
    return g.reshape(y, [*sizes[:axis], filters, *out_size])


def _end_pads(layer: Sliding, x: Value) -> Shape:
    """On an input that is smaller than the window, Caffe pads as far as the window needs."""
    win, size = layer.window, x.shape[layer.axis + 1 :]
    overhang = enumerate(win.overhang(size, layer.out_size(size)), layer.axis + 1)
    return tuple(map(max, win.pad, (0 if axis in x.dynamic else n for axis, n in overhang)))
