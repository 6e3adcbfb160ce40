"""An ONNX graph under construction."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.core.blob import Blob

OPSET, IR_VERSION = 17, 8

Dims = tuple[int | str, ...]
"""A shape in which dynamic axes have names."""


@dataclass(eq=False)
class Value:
    """A tensor in the graph."""

    hint: str
    """Its name, unless a blob gives it one."""
    shape: Shape = ()
    """As in the net. Known for a layer's bottoms."""
    constant: NDArray[Any] | None = None
    affine: "tuple[Value, Value] | None" = None
    """A weight and a bias that this tensor alone is linear in, one row for each channel."""


@dataclass
class _Node:
    op: str
    inputs: tuple[Value, ...]
    output: Value
    attributes: dict[str, Any]


@dataclass
class Graph:
    scope: str = ""
    """The layer being lowered."""
    _nodes: list[_Node] = field(default_factory=list)

    def op(self, op: str, *inputs: Value, **attributes: Any) -> Value:
        output = Value(f"{self.scope}/{op}")
        self._nodes.append(_Node(op, inputs, output, attributes))
        return output

    def floats(self, values: Blob | ArrayLike, role: str) -> Value:
        array = values.values.read_on_host() if isinstance(values, Blob) else np.asarray(values)
        return Value(f"{self.scope}/{role}", array.shape, array)

    def int64(self, values: Iterable[int]) -> Value:
        return Value(f"{self.scope}/sizes", constant=np.array(list(values), np.int64))

    def reshape(self, x: Value, shape: Iterable[int]) -> Value:
        return self.op("Reshape", x, self.int64(shape))

    def to_model(
        self,
        name: str,
        inputs: Mapping[str, tuple[Value, Dims]],
        outputs: Mapping[str, tuple[Value, Dims | None]],
        blobs: Mapping[str, Value],
    ) -> onnx.ModelProto:
        """Inputs and outputs get their names; other tensors get their blob's where they can."""
        nodes, names = list(self._nodes), _Names()
        for blob, (value, _) in inputs.items():
            names.give(value, blob)
        results = []
        for blob, (value, dims) in outputs.items():
            if value in names:
                nodes.append(_Node("Identity", (value,), value := Value(blob), {}))
            results.append(_tensor(names.give(value, blob), dims))
        for blob, value in blobs.items():
            names.give(value, blob)

        constants = {v: v.constant for n in nodes for v in n.inputs if v.constant is not None}
        graph = helper.make_graph(
            [
                helper.make_node(
                    node.op,
                    [names.give(value) for value in node.inputs],
                    [names.give(node.output)],
                    name=names.give(node.output),
                    **node.attributes,
                )
                for node in nodes
            ],
            name or "net",
            [_tensor(names.give(value), dims) for value, dims in inputs.values()],
            results,
            [_initializer(names.give(value), array) for value, array in constants.items()],
        )
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(
            graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="pycaffe-lite"
        )


class _Names:
    def __init__(self) -> None:
        self._given: dict[Value, str] = {}
        self._taken = {""}

    def __contains__(self, value: Value) -> bool:
        return value in self._given

    def give(self, value: Value, wish: str | None = None) -> str:
        """The name that the value has, or else the wished one, numbered if that is taken."""
        if value not in self._given:
            stem = name = wish or value.hint
            number = 1
            while name in self._taken:
                name = f"{stem}_{(number := number + 1)}"
            self._taken.add(name)
            self._given[value] = name
        return self._given[value]


def _tensor(name: str, dims: Dims | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, dims)


def _initializer(name: str, array: NDArray[Any]) -> onnx.TensorProto:
    return numpy_helper.from_array(
        array.astype(np.float32) if array.dtype.kind == "f" else array, name
    )
