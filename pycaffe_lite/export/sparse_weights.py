"""Stores weights that are mostly zeros as their other values, and the places of those.

Runtimes fold the operators that spread them out again when they load the file. ONNX's own sparse
tensors would not do: OpenCV cannot read them.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.export.editing import Namer, set_all

_PLACE_BYTES = 4
_OPERATOR_BYTES = 600
"""About what the three operators for one tensor take."""


def compact(graph: onnx.GraphProto) -> None:
    """Only if that halves the weights, since some tools do not fold constants."""
    whole, savings = 0, {}
    for tensor in graph.initializer:
        array = numpy_helper.to_array(tensor)
        whole, kept = whole + array.nbytes, int(np.count_nonzero(array))
        needed = kept * (array.itemsize + _PLACE_BYTES) + _OPERATOR_BYTES
        if needed < array.nbytes:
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
    zero = numpy_helper.from_array(np.zeros(1, array.dtype))
    parts = [zeros, stored("places", places), stored("values", array.ravel()[places])]
    return [
        helper.make_node("ConstantOfShape", [stored("count", count)], [zeros], value=zero),
        helper.make_node("ScatterElements", parts, [flat]),
        helper.make_node("Reshape", [flat, stored("shape", shape)], [name]),
    ]
