"""Layers that treat each element alone, and Softmax."""

from pycaffe_lite.core.layer import Layer
from pycaffe_lite.export.graph import Graph, Value
from pycaffe_lite.export.registry import lowers
from pycaffe_lite.layers.activations import ELU, Dropout, PReLU, ReLU, Swish
from pycaffe_lite.layers.functions import Clip, Exp, Log, Power, Threshold
from pycaffe_lite.layers.softmax import Softmax

# Runtimes compute these curves to about 1e-7, absolute, however near to 0 their values lie.
_CURVE_UNIT = 0.01


def _curve(g: Graph, x: Value, y: Value) -> Value:
    y.unit = _CURVE_UNIT
    g.watch(x, y)
    return y


def _affine(g: Graph, x: Value, scale: float, shift: float = 0) -> Value:
    x = x if scale == 1 else g.op("Mul", x, g.floats(scale, "scale"))
    return g.op("Add", x, g.floats(shift, "shift")) if shift else x


@lowers("Dropout")
def dropout(g: Graph, layer: Dropout, x: Value) -> Value:
    """As in TEST."""
    return _affine(g, x, layer.test_scale)


@lowers("ReLU")
def relu(g: Graph, layer: ReLU, x: Value) -> Value:
    return g.op("LeakyRelu", x, alpha=layer.slope) if layer.slope else g.op("Relu", x)


@lowers("PReLU")
def prelu(g: Graph, layer: PReLU, x: Value) -> Value:
    slopes = layer.slopes.values.read_on_host().reshape(-1, *(1 for _ in x.shape[2:]))
    return g.op("PRelu", x, g.floats(slopes, "slopes"))


@lowers("ELU")
def elu(g: Graph, layer: ELU, x: Value) -> Value:
    return _curve(g, x, g.op("Elu", x, alpha=layer.alpha))


@lowers("Sigmoid")
def sigmoid(g: Graph, layer: Layer, x: Value) -> Value:
    return _curve(g, x, g.op("Sigmoid", x))


@lowers("Swish")
def swish(g: Graph, layer: Swish, x: Value) -> Value:
    return _curve(g, x, g.op("Mul", x, g.op("Sigmoid", _affine(g, x, layer.beta))))


@lowers("BNLL")
def bnll(g: Graph, layer: Layer, x: Value) -> Value:
    return _curve(g, x, g.op("Softplus", x))


@lowers("TanH")
def tanh(g: Graph, layer: Layer, x: Value) -> Value:
    g.watch(x)
    return g.op("Tanh", x)


@lowers("Softmax")
def softmax(g: Graph, layer: Softmax, x: Value) -> Value:
    g.watch(x)
    return g.op("Softmax", x, axis=layer.axis)


@lowers("AbsVal")
def abs_val(g: Graph, layer: Layer, x: Value) -> Value:
    return g.op("Abs", x)


@lowers("Clip")
def clip(g: Graph, layer: Clip, x: Value) -> Value:
    return g.op("Clip", x, g.floats(layer.low, "min"), g.floats(layer.high, "max"))


@lowers("Threshold")
def threshold(g: Graph, layer: Threshold, x: Value) -> Value:
    g.watch(x)
    return g.cast(g.op("Greater", x, g.floats(layer.threshold, "threshold")))


@lowers("Power")
def power(g: Graph, layer: Power, x: Value) -> Value:
    z = _affine(g, x, layer.scale, layer.shift)
    if layer.power < 1:
        g.watch(x)
    return z if layer.power == 1 else g.op("Pow", z, g.floats(layer.power, "power"))


@lowers("Exp")
def exp(g: Graph, layer: Exp, x: Value) -> Value:
    g.watch(x)
    return g.op("Exp", _affine(g, _affine(g, x, layer.scale, layer.shift), layer.log_base))


@lowers("Log")
def log(g: Graph, layer: Log, x: Value) -> Value:
    g.watch(x)
    return _affine(g, g.op("Log", _affine(g, x, layer.scale, layer.shift)), 1 / layer.log_base)
