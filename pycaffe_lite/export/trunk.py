"""The part of a graph that runs in fewer bits."""

from collections.abc import Container

import onnx

_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "LSTM", "RNN")


def float_tensors(graph: onnx.GraphProto) -> set[str]:
    kinds = {x.name: x.type.tensor_type.elem_type for x in (*graph.input, *graph.output)}
    kinds |= {x.name: x.type.tensor_type.elem_type for x in graph.value_info}
    kinds |= {x.name: x.data_type for x in graph.initializer}
    return {name for name, kind in kinds.items() if kind == onnx.TensorProto.FLOAT}


def find_trunk(graph: onnx.GraphProto, delicate: Container[str]) -> list[onnx.NodeProto]:
    """The products with weights and the nodes between them, but none that is named `delicate`.

    So preprocessing stays out, and so does all that follows the last product, such as a Softmax
    or the decoding of boxes.
    """
    floats, weights = float_tensors(graph), {x.name for x in graph.initializer}

    def is_product(node: onnx.NodeProto) -> bool:
        return node.op_type in _PRODUCTS and node.input[1] in weights and node.name not in delicate

    after, before = set[str](), set[str]()
    for node in graph.node:
        if is_product(node) or after.intersection(node.input):
            after.update(floats.intersection(node.output))
    trunk = []
    for node in reversed(graph.node):
        if is_product(node) or before.intersection(node.output):
            before.update(floats.intersection(node.input))
            if node.output[0] in after and node.name not in delicate:
                trunk.append(node)
    return trunk[::-1]
