"""8-bit integers, by ONNX Runtime's static quantiser."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

import onnx
from onnxruntime import quantization

from pycaffe_lite.errors import CaffeError, ExportError
from pycaffe_lite.export.editing import Namer, drop_unused, read_by, set_all
from pycaffe_lite.export.onnx_file import Arrays

_OPERATORS = (
    *("Conv", "ConvTranspose", "Gemm", "MatMul", "Add", "Mul", "Concat", "Relu", "Clip"),
    *("MaxPool", "AveragePool", "GlobalAveragePool", "Flatten", "Reshape", "Transpose"),
)


def to_int8(
    model: onnx.ModelProto, trunk: Sequence[onnx.NodeProto], feeds: Iterable[Arrays]
) -> onnx.ModelProto:
    """QDQ, with a scale for each output channel. `feeds` give the activations' ranges."""
    remaining, names = iter(feeds), [node.name for node in trunk if _can_be_quantised(node)]
    if not names:
        raise ExportError("none of the net's layers with weights has a form in int8")
    with TemporaryDirectory() as folder, _quietly():
        source, target = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        source.write_bytes(model.SerializeToString())
        quantization.quantize_static(
            source,
            target,
            SimpleNamespace(get_next=lambda: next(remaining, None)),
            quant_format=quantization.QuantFormat.QDQ,
            op_types_to_quantize=list(_OPERATORS),
            nodes_to_quantize=names,
            per_channel=True,
            # Without VNNI, x86 adds pairs of products in 16 bits, which 8-bit weights overflow.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )
        result = onnx.load(target)
    _leave_ends_unrounded(result.graph, trunk)
    _tidy(result, model)
    return result


def _can_be_quantised(node: onnx.NodeProto) -> bool:
    """In a grouped ConvTranspose, no axis of the weights is that of the output channels."""
    is_grouped = any(x.name == "group" and x.i > 1 for x in node.attribute)
    return node.op_type in _OPERATORS and not (node.op_type == "ConvTranspose" and is_grouped)


@contextmanager
def _quietly() -> Iterator[None]:
    """The quantiser advises steps that our graphs do not need, through the root logger."""
    root, silent = logging.getLogger(), logging.NullHandler()
    level = root.level
    root.addHandler(silent)  # Or its first message would set up the program's logging.
    root.setLevel(logging.ERROR)
    try:
        yield
    except CaffeError:
        raise
    except Exception as error:  # It has no type of error of its own.
        raise ExportError(f"ONNX Runtime cannot quantise the graph: {error}") from error
    finally:
        root.setLevel(level)
        root.removeHandler(silent)


def _leave_ends_unrounded(graph: onnx.GraphProto, trunk: Sequence[onnx.NodeProto]) -> None:
    """Final scores in 256 steps would tie, and would be cut off at the samples' range."""
    inner = {name for node in trunk for name in node.input}
    ends = {node.name for node in trunk if node.output[0] not in inner}
    readers = defaultdict(list)
    for node in graph.node:
        for name in read_by(node):
            readers[name].append(node)
    dropped = set[str]()
    for node in (node for node in graph.node if node.name in ends):
        rounding = readers[node.output[0]]
        if [x.op_type for x in rounding] == ["QuantizeLinear"]:
            (restoring,) = readers[rounding[0].output[0]]
            node.output[0] = restoring.output[0]
            dropped.update((rounding[0].name, restoring.name))
    set_all(graph.node, (node for node in graph.node if node.name not in dropped))


def _tidy(model: onnx.ModelProto, original: onnx.ModelProto) -> None:
    """In a small net, the quantiser's long names and its zeros take a tenth of the file."""
    graph = model.graph
    model.producer_name, model.producer_version = original.producer_name, original.producer_version
    set_all(model.opset_import, original.opset_import)
    constants = {x.name: x for x in graph.initializer}
    for node in graph.node:
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            node.ClearField("name")
            values = constants.get(node.input[0])
            if values and values.data_type == onnx.TensorProto.INT32:
                del node.input[2:]  # A bias has no zero point.
    drop_unused(graph)

    namer, before = Namer(graph), original.graph
    known = {x.name for x in before.input} | {x.name for x in before.initializer}
    known.update(name for node in before.node for name in node.output)
    made = [*(x.name for x in graph.initializer), *(y for node in graph.node for y in node.output)]
    short = {name: namer(f"q{i}") for i, name in enumerate(made) if name and name not in known}
    _rename(graph, short)


def _rename(graph: onnx.GraphProto, names: Mapping[str, str]) -> None:
    tensors: list[Any] = [*graph.initializer, *graph.value_info]
    for tensor in tensors:
        tensor.name = names.get(tensor.name, tensor.name)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for attribute in node.attribute:
            if attribute.g.node:
                _rename(attribute.g, names)
