"""Each layer type in ONNX operators. A lowering maps a layer's bottoms to its tops."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycaffe_lite.core.blob import Blob
from pycaffe_lite.core.layer import Layer
from pycaffe_lite.errors import ExportError
from pycaffe_lite.export.graph import Graph, Value
from pycaffe_lite.export.registry import lowers
from pycaffe_lite.layers.activations import ReLU
from pycaffe_lite.layers.convolution import Convolution
from pycaffe_lite.layers.dense import InnerProduct
from pycaffe_lite.layers.normalization import BatchNorm, Scale
from pycaffe_lite.layers.pooling import Pooling
from pycaffe_lite.layers.softmax import Softmax


@lowers("Split")
def split(g: Graph, layer: Layer, x: Value) -> list[Value]:
    x.affine = None  # Folding for one reader would change what the others see.
    return [x] * len(layer.spec.top)


@lowers("Dropout")
def dropout(g: Graph, layer: Layer, x: Value) -> Value:
    return x


@lowers("ReLU")
def relu(g: Graph, layer: ReLU, x: Value) -> Value:
    return g.op("LeakyRelu", x, alpha=layer.slope) if layer.slope else g.op("Relu", x)


@lowers("Sigmoid")
def sigmoid(g: Graph, layer: Layer, x: Value) -> Value:
    return g.op("Sigmoid", x)


@lowers("TanH")
def tanh(g: Graph, layer: Layer, x: Value) -> Value:
    return g.op("Tanh", x)


@lowers("Softmax")
def softmax(g: Graph, layer: Softmax, x: Value) -> Value:
    return g.op("Softmax", x, axis=layer.axis)


@lowers("InnerProduct")
def inner_product(g: Graph, layer: InnerProduct, x: Value) -> Value:
    w = g.floats(layer.out_by_in(layer.weight.values.read_on_host()), "weight")
    b = g.floats(layer.bias or np.zeros(layer.fan_out), "bias")
    rows = x if (len(x.shape), layer.axis) == (2, 1) else g.op("Flatten", x, axis=layer.axis)
    y = g.op("Gemm", rows, w, b, transB=1)
    if layer.axis != 1:
        return g.reshape(y, [-1, *(*x.shape[: layer.axis], layer.fan_out)[1:]])
    y.affine = w, b
    return y


@lowers("Convolution")
def convolution(g: Graph, layer: Convolution, *bottoms: Value) -> list[Value]:
    win, size = layer.window, bottoms[0].shape[layer.axis + 1 :]
    if not size:
        raise ExportError("ONNX has no convolution without spatial axes")
    out_size = layer.out_size(size)
    attributes = {
        "kernel_shape": win.kernel,
        "strides": win.stride,
        "dilations": win.dilation,
        "pads": [*win.pad, *map(max, win.pad, win.overhang(size, out_size))],
        "group": layer.groups,
    }

    def convolve(x: Value) -> Value:
        w, b = (
            g.floats(layer.weight, "weight"),
            g.floats(layer.bias or np.zeros(layer.filters), "bias"),
        )
        if layer.axis != 1:
            y = g.op("Conv", g.reshape(x, [-1, layer.channels, *size]), w, b, **attributes)
            return g.reshape(y, [-1, *(*x.shape[: layer.axis], layer.filters, *out_size)[1:]])
        y = g.op("Conv", x, w, b, **attributes)
        y.affine = w, b
        return y

    return list(map(convolve, bottoms))


@lowers("Pooling")
def pooling(g: Graph, layer: Pooling, x: Value) -> Value:
    """Spells out the padding that rounding up implies: runtimes differ on `ceil_mode`."""
    if len(layer.spec.top) > 1:
        raise ExportError("its second top, the positions of the maxima, has no ONNX form")
    if layer.method == "STOCHASTIC":
        raise ExportError("STOCHASTIC pooling has no ONNX form")
    if layer.is_global:
        return g.op("GlobalMaxPool" if layer.method == "MAX" else "GlobalAveragePool", x)
    win, size = layer.window, x.shape[2:]
    overhang = win.overhang(size, layer.out_size(size))
    attributes = {"kernel_shape": win.kernel, "strides": win.stride}
    if layer.method == "MAX":
        return g.op("MaxPool", x, pads=[*win.pad, *overhang], **attributes)

    # Caffe's divisor counts the declared padding, but nothing that hangs beyond it.
    zeros = list(map(min, overhang, win.pad))
    uncounted = [over - n for over, n in zip(overhang, zeros, strict=True)]
    if not any(uncounted):
        return g.op("AveragePool", x, pads=[*win.pad, *zeros], count_include_pad=1, **attributes)
    if any(win.pad):
        x = g.op("Pad", x, g.int64([0, 0, *win.pad, 0, 0, *zeros]))
    return g.op("AveragePool", x, pads=[0, 0, *uncounted], count_include_pad=0, **attributes)


@lowers("BatchNorm")
def batch_norm(g: Graph, layer: BatchNorm, x: Value) -> Value:
    mean_sum, variance_sum, weight = map(_doubles, layer.blobs)
    if weight[0] == 0:
        raise ExportError("it has never seen data, so it has no statistics to freeze")
    mean, variance = mean_sum / weight, variance_sum / weight
    if x.affine:
        scale = 1 / np.sqrt(variance + layer.eps)
        return _fold(x, scale, -mean * scale)
    w, b = g.floats(np.ones_like(mean), "scale"), g.floats(np.zeros_like(mean), "bias")
    statistics = g.floats(mean, "mean"), g.floats(variance, "variance")
    y = g.op("BatchNormalization", x, w, b, *statistics, epsilon=layer.eps)
    y.affine = w, b
    return y


@lowers("Scale")
def scale(g: Graph, layer: Scale, x: Value, factor: Value | None = None) -> Value:
    span = factor.shape if factor else layer.blobs[0].shape
    # ONNX lines operands up on the right, and Caffe at `axis`.
    trailing = (1,) * (len(x.shape) - layer.axis - len(span)) if span else ()
    shift = _doubles(layer.bias) if layer.bias else None
    if factor is None and layer.per_channel and x.affine:
        return _fold(x, _doubles(layer.blobs[0]), 0 if shift is None else shift)
    if factor is None:
        factor = g.floats(_doubles(layer.blobs[0]).reshape(span + trailing), "scale")
    elif trailing:
        factor = g.reshape(factor, (0,) * len(span) + trailing)
    y = g.op("Mul", x, factor)
    return y if shift is None else g.op("Add", y, g.floats(shift.reshape(span + trailing), "bias"))


def _doubles(blob: Blob) -> NDArray[np.float64]:
    return np.asarray(blob.values.read_on_host(), np.float64)


def _fold(x: Value, scale: NDArray[Any], shift: Any) -> Value:
    """x · scale + shift for each channel, by changing the weights that made x."""
    assert x.affine is not None
    w, b = x.affine
    assert w.constant is not None and b.constant is not None
    w.constant, b.constant = (w.constant.T * scale).T, b.constant * scale + shift
    return x
