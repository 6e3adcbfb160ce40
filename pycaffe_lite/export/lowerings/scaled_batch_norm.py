"""Batch normalizations that have their own scale and shift."""

from pycaffe_lite.core.blob import doubles
from pycaffe_lite.errors import ExportError
from pycaffe_lite.export.lowerings.normalization import batch_norm
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.layer_types.scaled_batch_norm import ScaledBatchNorm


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
