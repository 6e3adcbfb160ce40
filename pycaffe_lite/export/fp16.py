"""Half precision, for the layers whose values it can hold."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from pycaffe_lite.export.editing import Namer, drop_unused, set_all
from pycaffe_lite.export.model import OPSET
from pycaffe_lite.export.onnx_file import Arrays
from pycaffe_lite.export.verify import open_session

_HALF = np.finfo(np.float16)
_LARGEST = float(_HALF.max) / 4
"""It leaves room for data that is unlike the samples."""


def out_of_range(
    model: onnx.ModelProto, nodes: Sequence[onnx.NodeProto], feeds: Iterable[Arrays]
) -> set[str]:
    """The nodes with a value that is too large for half precision, or a setting that is too small.

    Running the result would not show these: on most CPUs, ONNX Runtime computes it in float32.
    """
    touched = {node.name: _converted_with(node) for node in nodes}
    names, unfit = set().union(*touched.values()), set()
    for tensor in (x for x in model.graph.initializer if x.name in names):
        names.remove(tensor.name)
        largest = np.abs(array := numpy_helper.to_array(tensor)).max(initial=0)
        if largest > _LARGEST or (array.size == 1 and 0 < largest < _HALF.tiny):
            unfit.add(tensor.name)
    watched = sorted(names)
    ports = [onnx.ValueInfoProto(name=x) for x in names - {y.name for y in model.graph.output}]
    addition = onnx.ModelProto(graph=onnx.GraphProto(output=ports))
    session = open_session(model.SerializeToString() + addition.SerializeToString())
    for feed in feeds:
        values = zip(watched, session.run(watched, feed), strict=True)
        unfit.update(name for name, x in values if not np.abs(x).max(initial=0) <= _LARGEST)
    return {node for node, tensors in touched.items() if tensors & unfit}


def _converted_with(node: onnx.NodeProto) -> set[str]:
    inputs, outputs = _typed_places(node)
    return {node.input[i] for i in inputs} | {node.output[i] for i in outputs}


def to_fp16(graph: onnx.GraphProto, names: set[str]) -> None:
    """Converts those nodes and their weights. Every other node still sees float32."""
    namer, nodes, halves = Namer(graph), [], dict[str, str]()
    weights = {x.name: x for x in graph.initializer}

    def half_of(name: str) -> str:
        if name not in halves:
            halves[name] = namer(f"{name}/fp16")
            if name in weights:
                values = numpy_helper.to_array(weights[name]).astype(np.float16)
                graph.initializer.append(numpy_helper.from_array(values, halves[name]))
            else:
                nodes.append(_cast(name, halves[name], onnx.TensorProto.FLOAT16))
        return halves[name]

    for node in graph.node:
        inputs, outputs = _typed_places(node) if node.name in names else ([], [])
        for index in inputs:
            node.input[index] = half_of(node.input[index])
        nodes.append(node)
        for index in outputs:
            name = node.output[index]
            node.output[index] = halves[name] = namer(f"{name}/fp16")
            nodes.append(_cast(halves[name], name, onnx.TensorProto.FLOAT))
    set_all(graph.node, nodes)
    described = [deepcopy(x) for x in graph.value_info if x.name in halves]
    for x in described:
        x.name, x.type.tensor_type.elem_type = halves[x.name], onnx.TensorProto.FLOAT16
    graph.value_info.extend(described)
    drop_unused(graph)


def _cast(source: str, target: str, kind: int) -> onnx.NodeProto:
    return helper.make_node("Cast", [source], [target], to=kind)


def _typed_places(node: onnx.NodeProto) -> tuple[list[int], list[int]]:
    """The inputs and the outputs that have its first output's type, if that can be float16."""
    schema = onnx.defs.get_schema(node.op_type, OPSET)
    kind = schema.outputs[0].type_str

    def places(names: Sequence[str], formal: Sequence[Any]) -> list[int]:
        last = len(formal) - 1  # It may stand for any number.
        return [i for i, x in enumerate(names) if x and formal[min(i, last)].type_str == kind]

    inputs, has_body = places(node.input, schema.inputs), any(x.g.node for x in node.attribute)
    if not inputs or has_body or "tensor(float16)" not in schema.outputs[0].types:
        return [], []
    return inputs, places(node.output, schema.outputs)
