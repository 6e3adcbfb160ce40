"""Layers that treat each element alone, and Softmax."""

from pycaffe_lite.core import Layer
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.registry import lowers
from pycaffe_lite.layer_types.activations import ELU, Dropout, PReLU, ReLU, Swish
from pycaffe_lite.layer_types.functions import Clip, Exp, Log, Power, Threshold
from pycaffe_lite.layer_types.softmax import Softmax

# Runtimes compute these curves to about 1e-7, absolute, however near to 0 their values lie.
_CURVE_UNIT = 0.01


def curve(g: OnnxGraph, x: Tensor, y: Tensor) -> Tensor:
    y.error_floor = _CURVE_UNIT
    g.watch(x, y)
    return y


@lowers("Dropout")
def dropout(g: OnnxGraph, layer: Dropout, x: Tensor) -> Tensor:
    """As in TEST."""
    return g.affine(x, layer.test_scale)


@lowers("ReLU")
def relu(g: OnnxGraph, layer: ReLU, x: Tensor) -> Tensor:
    return g.op("LeakyRelu", x, alpha=layer.slope) if layer.slope else g.op("Relu", x)


@lowers("PReLU")
def prelu(g: OnnxGraph, layer: PReLU, x: Tensor) -> Tensor:
    slopes = layer.slopes.values.read_on_host().reshape(-1, *(1 for _ in x.shape[2:]))
    return g.op("PRelu", x, g.floats(slopes, "slopes"))


@lowers("ELU")
def elu(g: OnnxGraph, layer: ELU, x: Tensor) -> Tensor:
    return curve(g, x, g.op("Elu", x, alpha=layer.alpha))


@lowers("Sigmoid")
def sigmoid(g: OnnxGraph, layer: Layer, x: Tensor) -> Tensor:
    return curve(g, x, g.op("Sigmoid", x))


@lowers("Swish")
def swish(g: OnnxGraph, layer: Swish, x: Tensor) -> Tensor:
    return curve(g, x, g.op("Mul", x, g.op("Sigmoid", g.affine(x, layer.beta))))


@lowers("BNLL")
def bnll(g: OnnxGraph, layer: Layer, x: Tensor) -> Tensor:
    return curve(g, x, g.op("Softplus", x))


@lowers("TanH")
def tanh(g: OnnxGraph, layer: Layer, x: Tensor) -> Tensor:
    g.watch(x)
    return g.op("Tanh", x)


@lowers("Softmax")
def softmax(g: OnnxGraph, layer: Softmax, x: Tensor) -> Tensor:
    g.watch(x)
    return g.op("Softmax", x, axis=layer.axis)


@lowers("AbsVal")
def abs_val(g: OnnxGraph, layer: Layer, x: Tensor) -> Tensor:
    return g.op("Abs", x)


@lowers("Clip")
def clip(g: OnnxGraph, layer: Clip, x: Tensor) -> Tensor:
    return g.op("Clip", x, g.floats(layer.low, "min"), g.floats(layer.high, "max"))


@lowers("Threshold")
def threshold(g: OnnxGraph, layer: Threshold, x: Tensor) -> Tensor:
    g.watch(x)
    return g.cast(g.op("Greater", x, g.floats(layer.threshold, "threshold")))


@lowers("Power")
def power(g: OnnxGraph, layer: Power, x: Tensor) -> Tensor:
    z = g.affine(x, layer.scale, layer.shift)
    if layer.power < 1:
        g.watch(x)
    return z if layer.power == 1 else g.op("Pow", z, g.floats(layer.power, "power"))


@lowers("Exp")
def exp(g: OnnxGraph, layer: Exp, x: Tensor) -> Tensor:
    g.watch(x)
    return g.op("Exp", g.affine(g.affine(x, layer.scale, layer.shift), layer.log_base))


@lowers("Log")
def log(g: OnnxGraph, layer: Log, x: Tensor) -> Tensor:
    g.watch(x)
    return g.affine(g.op("Log", g.affine(x, layer.scale, layer.shift)), 1 / layer.log_base)
