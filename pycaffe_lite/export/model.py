"""Turns a graph into an ONNX model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from pycaffe_lite import __version__
from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.errors import ExportError
from pycaffe_lite.export.onnx_graph import Body, Dims, OnnxGraph, OnnxNode, Tensor
from pycaffe_lite.export.sparse_weights import compact
from pycaffe_lite.files import MAX_FILE_BYTES

OPSET, IR_VERSION = 17, 8
_MAX_BYTES = MAX_FILE_BYTES - 2**20  # The rest is for the weights' names.
_MOST_SIZES = 64
"""A constant of more values than this is no list of sizes."""

Ports = Mapping[str, tuple[Tensor, Dims | None]]


class Model(NamedTuple):
    content: bytes
    outputs: list[str]
    names: dict[Tensor, str]
    """Of every tensor in it."""

    def showing(self, values: Iterable[Tensor]) -> bytes:
        """The content with more outputs. Protobuf merges messages that are joined."""
        extra = dict.fromkeys(self.names[value] for value in values)
        ports = [_tensor(name, None) for name in extra if name not in self.outputs]
        addition: bytes = onnx.ModelProto(graph=onnx.GraphProto(output=ports)).SerializeToString()
        return self.content + addition

    def validate(self) -> None:
        try:
            onnx.checker.check_model(self.content, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            raise ExportError(f"the export is not valid ONNX: {error}") from error


def to_model(
    graph: OnnxGraph,
    title: str,
    inputs: Ports,
    outputs: Ports,
    blobs: Mapping[str, Tensor],
    metadata: Mapping[str, str],
    *,
    compacts: bool = False,
) -> Model:
    """Inputs and outputs get their names; other tensors get their blob's where they can."""
    nodes, names, results = list(graph.nodes), _Names(), {}
    for blob, (value, _) in inputs.items():
        names.give(value, blob)
    for blob, (value, dims) in outputs.items():
        if value in names or value.constant is not None:
            nodes.append(OnnxNode("Identity", [value], [value := Tensor(blob)], {}))
        results[value] = _tensor(names.give(value, blob), dims)
    for blob, value in blobs.items():
        names.give(value, blob)
    nodes = _needed(nodes, results)

    proto = helper.make_graph(
        [_node(node, names) for node in nodes],
        title or "net",
        [_tensor(names.give(value), dims, value.dtype) for value, dims in inputs.values()],
        list(results.values()),
    )
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(
        proto, opset_imports=opsets, ir_version=IR_VERSION, producer_name="pycaffe-lite"
    )
    model.producer_version = __version__
    helper.set_model_props(model, dict(metadata))
    constants = {v: v.constant for v in _read_by(nodes) if v.constant is not None}
    if 4 * sum(array.size for array in constants.values()) + model.ByteSize() > _MAX_BYTES:
        raise ExportError("the weights exceed the 2 GB that an ONNX file holds")
    weights = {names.give(v): x for v, x in constants.items() if x.size > _MOST_SIZES}
    _store(model, {names.give(v): x for v, x in constants.items() if x.size <= _MOST_SIZES})
    _describe_tensors(model, weights)
    _store(model, weights)  # Last, since each step above copies all that it is given.
    if compacts:
        compact(model.graph)
    made = (value for node in nodes for value in node.outputs)
    present = {v: names.give(v) for v in (*made, *constants, *(v for v, _ in inputs.values()))}
    return Model(model.SerializeToString(), list(outputs), present)


def _store(model: onnx.ModelProto, constants: Mapping[str, Array]) -> None:
    for name, array in constants.items():
        model.graph.initializer.append(
            numpy_helper.from_array(np.asarray(array, _kept_as(array)), name)
        )


def _kept_as(array: Array) -> DTypeLike:
    return np.float32 if array.dtype.kind == "f" else np.dtype(array.dtype)


def _describe_tensors(model: onnx.ModelProto, weights: Mapping[str, Array]) -> None:
    """Fills in `value_info`. The weights stand in as inputs, since only their shapes count."""
    (skeleton := onnx.ModelProto()).CopyFrom(model)
    skeleton.graph.input.extend(_tensor(name, x.shape, _kept_as(x)) for name, x in weights.items())
    model.graph.value_info.extend(onnx.shape_inference.infer_shapes(skeleton).graph.value_info)


class _Names(dict[Tensor, str]):
    def __init__(self) -> None:
        self._taken = {""}
        self._numbers: dict[str, int] = {}

    def give(self, value: Tensor, wish: str | None = None) -> str:
        """The name that the value has, or else the wished one, numbered if that is taken."""
        if value not in self:
            stem = name = wish or value.hint
            while name in self._taken:
                self._numbers[stem] = self._numbers.get(stem, 1) + 1
                name = f"{stem}_{self._numbers[stem]}"
            self._taken.add(name)
            self[value] = name
        return self[value]


def _read_by(nodes: Iterable[OnnxNode]) -> Iterator[Tensor]:
    for node in nodes:
        yield from filter(None, node.inputs)
        for attribute in node.attributes.values():
            if isinstance(attribute, Body):
                yield from _read_by(attribute.nodes)


def _needed(nodes: Sequence[OnnxNode], outputs: Iterable[Tensor]) -> list[OnnxNode]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            kept.append(node)
            wanted.update(_read_by([node]))
    return kept[::-1]


def _node(node: OnnxNode, names: _Names) -> onnx.NodeProto:
    return helper.make_node(
        node.op,
        [names.give(value) if value else "" for value in node.inputs],
        [names.give(value) for value in node.outputs],
        name=names.give(node.outputs[0]),
        **{key: _attribute(value, names) for key, value in node.attributes.items()},
    )


def _attribute(value: Any, names: _Names) -> Any:
    if isinstance(value, np.dtype):
        return helper.np_dtype_to_tensor_dtype(value)
    if isinstance(value, np.ndarray):
        return numpy_helper.from_array(value)
    if isinstance(value, Body):
        return helper.make_graph(
            [_node(node, names) for node in _needed(value.nodes, value.outputs)],
            "body",
            [_tensor(names.give(x), None) for x in value.inputs],
            [_tensor(names.give(y), None) for y in value.outputs],
        )
    return value


def _tensor(name: str, dims: Dims | None, dtype: DTypeLike = np.float32) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, dims)
