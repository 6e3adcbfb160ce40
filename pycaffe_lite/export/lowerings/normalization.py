"""Layers that normalize, and the Scale and Bias layers that follow them."""

import numpy as np

from pycaffe_lite.core import Blob
from pycaffe_lite.core.blob import doubles
from pycaffe_lite.errors import ExportError
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.registry import lowers
from pycaffe_lite.layer_types.contrast import LRN, MVN
from pycaffe_lite.layer_types.normalization import BatchNorm, Bias, Broadcast, Scale

# A constant channel becomes 0 but for rounding, where any other gets values near 1.
_STANDARD_SIZE = 1


def _moments(g: OnnxGraph, x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
    """x less its mean, and its variance."""
    centered = g.op("Sub", x, g.op("ReduceMean", x, axes=axes))
    return centered, g.op("ReduceMean", g.op("Mul", centered, centered), axes=axes)


@lowers("BatchNorm")
def batch_norm(g: OnnxGraph, layer: BatchNorm, x: Tensor) -> Tensor:
    """Frozen, unless a deploy net sets `use_global_stats: false`."""
    if not layer.frozen:
        centered, spread = _moments(g, x, [0, *range(2, len(x.shape))])
        y = g.op("Div", centered, g.op("Sqrt", g.op("Add", spread, g.floats(layer.eps, "eps"))))
        y.error_floor = _STANDARD_SIZE
        return y
    layer.check_values()
    mean_sum, variance_sum, weight = map(doubles, layer.slots[:3])
    if weight[0] == 0:
        raise ExportError("it has never seen data, so it has no statistics to freeze")
    mean, variance = mean_sum / weight, variance_sum / weight
    if not (variance + layer.eps > 0).all():
        raise ExportError("its stored variance is not above 0")
    w, b = g.floats(np.ones_like(mean), "scale"), g.floats(np.zeros_like(mean), "bias")
    statistics = g.floats(mean, "mean"), g.floats(variance, "variance")
    y = g.op("BatchNormalization", x, w, b, *statistics, epsilon=layer.eps)
    y.affine = w, b
    return y


@lowers("Scale")
def scale(g: OnnxGraph, layer: Scale, x: Tensor, factor: Tensor | None = None) -> Tensor:
    y = g.op("Mul", x, _lined_up(g, layer, x, factor or layer.slots[0]))
    return g.op("Add", y, _lined_up(g, layer, x, layer.bias)) if layer.bias else y


@lowers("Bias")
def bias(g: OnnxGraph, layer: Bias, x: Tensor, shift: Tensor | None = None) -> Tensor:
    return g.op("Add", x, _lined_up(g, layer, x, shift or layer.slots[0]))


def _lined_up(g: OnnxGraph, layer: Broadcast, x: Tensor, operand: Tensor | Blob) -> Tensor:
    """ONNX lines operands up on the right, and Caffe at `axis`."""
    span = operand.shape
    trailing = (1,) * (len(x.shape) - layer.axis - len(span)) if span else ()
    if isinstance(operand, Blob):
        return g.floats(operand.values.read_on_host().reshape(span + trailing), "weight")
    return g.reshape(operand, (0,) * len(span) + trailing) if trailing else operand


@lowers("LRN")
def lrn(g: OnnxGraph, layer: LRN, x: Tensor) -> Tensor:
    """Across channels and within one."""
    p = layer.spec.lrn_param
    if layer.across_channels:
        return g.op("LRN", x, size=p.local_size, alpha=p.alpha, beta=p.beta, bias=p.k)
    window = {"kernel_shape": [p.local_size] * 2, "pads": [p.local_size // 2] * 4}
    # Alpha goes in before the square, which in half precision would overflow from 256 on.
    scaled = g.affine(x, abs(p.alpha) ** 0.5)
    mean = g.op("AveragePool", g.op("Mul", scaled, scaled), count_include_pad=1, **window)
    base = g.op("Sub" if p.alpha < 0 else "Add", g.floats(1), mean)
    return g.op("Mul", x, g.op("Pow", base, g.floats(-p.beta, "power")))


@lowers("MVN")
def mvn(g: OnnxGraph, layer: MVN, x: Tensor) -> Tensor:
    axes = len(x.shape)
    padded = g.reshape(x, [0] * axes + [1] * (4 - axes)) if axes < 4 else x
    y, variance = _moments(g, padded, list(range(layer.axis, max(4, axes))))
    if layer.divides:
        y = g.op("Div", y, g.op("Add", g.op("Sqrt", variance), g.floats(layer.eps, "eps")))
        y.error_floor = _STANDARD_SIZE
    return g.reshape(y, [0] * axes) if axes < 4 and layer.spec.top == layer.spec.bottom else y
