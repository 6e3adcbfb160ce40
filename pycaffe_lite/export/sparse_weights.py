"""Stores weights that are mostly zeros as their other values, and the places of those.

Runtimes fold the operators that spread them out again when they load the file. ONNX's own sparse
tensors would not do: OpenCV cannot read them.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.export.editing import Namer, set_all

_ZERO = numpy_helper.from_array(np.zeros(1, np.float32))
_WEIGHT_TYPES = ("float32", "float16", "int8")
_PLACE_BYTES = 4
_OPERATOR_BYTES = 600
"""About what the operators for one tensor take."""


def compact(graph: onnx.GraphProto) -> None:
    """Only if that halves the weights, since some tools do not fold constants."""
    whole, savings = 0, {}
    for tensor in graph.initializer:
        array = numpy_helper.to_array(tensor)
        whole, kept = whole + array.nbytes, int(np.count_nonzero(array))
        needed = kept * (array.itemsize + _PLACE_BYTES) + _OPERATOR_BYTES
        if needed < array.nbytes and array.dtype.name in _WEIGHT_TYPES:
            savings[tensor.name] = array.nbytes - needed
    if 2 * sum(savings.values()) <= whole:
        return
    namer, nodes = Namer(graph), []
    for index, tensor in reversed(list(enumerate(graph.initializer))):
        if (name := tensor.name) in savings:
            array = numpy_helper.to_array(tensor)
            del graph.initializer[index]
            nodes += _spreading(graph, name, array, namer)
    set_all(graph.node, [*nodes, *graph.node])


def _spreading(
    graph: onnx.GraphProto, name: str, array: Array, namer: Namer
) -> list[onnx.NodeProto]:
    def stored(role: str, values: Array) -> str:
        graph.initializer.append(numpy_helper.from_array(values, part := namer(f"{name}/{role}")))
        return part

    # Some runtimes take no empty tensor.
    places = np.flatnonzero(array).astype(np.int32) if array.any() else np.zeros(1, np.int32)
    zeros, flat = namer(f"{name}/zeros"), namer(f"{name}/flat")
    count, shape = (np.array(sizes, np.int64) for sizes in ([array.size], array.shape))
    values, whole, before, after = stored("values", array.ravel()[places]), name, [], []
    if array.dtype != np.float32:  # OpenCV spreads no other type.
        wide, whole = namer(f"{name}/wide"), namer(f"{name}/whole")
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        before = [helper.make_node("Cast", [values], [values := wide], to=onnx.TensorProto.FLOAT)]
        after = [helper.make_node("Cast", [whole], [name], to=kind)]
    return [
        *before,
        helper.make_node("ConstantOfShape", [stored("count", count)], [zeros], value=_ZERO),
        helper.make_node("ScatterElements", [zeros, stored("places", places), values], [flat]),
        helper.make_node("Reshape", [flat, stored("shape", shape)], [whole]),
        *after,
    ]
