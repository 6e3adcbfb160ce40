"""Layers that combine blobs, or sum up or rank the values along some axes."""

from functools import partial, reduce

from pycaffe_lite.export.onnx_graph import END, OnnxGraph, Tensor
from pycaffe_lite.export.registry import lowers
from pycaffe_lite.layer_types.eltwise import Eltwise
from pycaffe_lite.layer_types.reductions import ArgMax, Reduction

_COMBINATIONS = {"SUM": "Add", "PROD": "Mul", "MAX": "Max"}
_REDUCTIONS = {"ASUM": "ReduceL1", "SUMSQ": "ReduceSumSquare", "MEAN": "ReduceMean"}


@lowers("Eltwise")
def eltwise(g: OnnxGraph, layer: Eltwise, *bottoms: Tensor) -> Tensor:
    alike = g.aligned(bottoms)
    terms = map(g.affine, alike, layer.coeffs) if layer.operation == "SUM" else alike
    return reduce(partial(g.op, _COMBINATIONS[layer.operation]), terms)


@lowers("Reduction")
def reduction(g: OnnxGraph, layer: Reduction, x: Tensor) -> Tensor:
    axes = list(range(layer.axis, len(x.shape)))
    if layer.operation == "SUM":
        y = g.op("ReduceSum", x, g.int64(axes), keepdims=0)
    else:
        y = g.op(_REDUCTIONS[layer.operation], x, axes=axes, keepdims=0)
    return g.affine(y, layer.spec.reduction_param.coeff)


@lowers("ArgMax")
def argmax(g: OnnxGraph, layer: ArgMax, x: Tensor) -> Tensor:
    """Ties go to the highest index, as in Caffe."""
    g.watch(x)
    if layer.axis is not None:
        return _ranked(g, x, layer.axis, layer.top_k)[layer.gives_values]
    ranked = _ranked(g, g.op("Flatten", x, axis=1), 1, layer.top_k)
    rows = g.op("Concat", *ranked, axis=1) if layer.gives_values else ranked[0]
    return g.reshape(rows, [0, 1 + layer.gives_values, layer.top_k, *(1 for _ in x.shape[3:])])


def _ranked(g: OnnxGraph, x: Tensor, axis: int, count: int) -> tuple[Tensor, Tensor]:
    """The indices of the largest values, and those values."""
    if count == 1:
        indices = g.op("ArgMax", x, axis=axis, select_last_index=1)
        return g.cast(indices), g.op("ReduceMax", x, axes=[axis])
    # TopK gives ties to the lowest index, so it ranks them backwards.
    backwards = g.op("Slice", x, *(g.int64([n]) for n in (-1, -END, axis, -1)))
    values, from_end = g.ops("TopK", 2, backwards, g.int64([count]), axis=axis)
    return g.cast(g.op("Sub", g.int64([g.measure(x, axis) - 1]), from_end)), values
