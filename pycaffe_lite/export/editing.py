"""Changes to a finished ONNX graph."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from typing import Any

import onnx


class Namer:
    """Gives names that no tensor of the graph has."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._taken = {x.name for x in graph.input} | {x.name for x in graph.initializer}
        self._taken.update(name for node in graph.node for name in (*node.output, *read_by(node)))

    def __call__(self, wish: str) -> str:
        while wish in self._taken:
            wish += "_"
        self._taken.add(wish)
        return wish


def read_by(node: onnx.NodeProto) -> Iterator[str]:
    """Its inputs, and those of the nodes in its body, if it has one."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from read_by(inner)


def set_all(field: Any, items: Iterable[Any]) -> None:
    """Refills a repeated field, with items that may be its own."""
    copies = list(map(deepcopy, items))
    del field[:]
    field.extend(copies)


def drop_unused(graph: onnx.GraphProto) -> None:
    wanted, kept = {y.name for y in graph.output}, []
    for node in reversed(graph.node):
        if not wanted.isdisjoint(node.output):
            kept.append(node)
            wanted.update(read_by(node))
    set_all(graph.node, reversed(kept))
    wanted -= {y.name for y in graph.output}
    set_all(graph.value_info, (x for x in graph.value_info if x.name in wanted))
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in wanted:
            del graph.initializer[index]
