"""Gives a graph's ops their blobs, and sets the layers up."""

import gc
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pycaffe_lite.core import Blob, Role
from pycaffe_lite.errors import locating
from pycaffe_lite.graph import Graph
from pycaffe_lite.net import memory
from pycaffe_lite.net.node import Node

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Python's garbage collector would take a third of a deep net's build, and find nothing."""
    young, *older = gc.get_threshold()
    if is_raised := 0 < young < _OBJECTS_BETWEEN_COLLECTIONS:  # Another thread may have done it.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *older)
    try:
        yield
    finally:
        if is_raised:
            gc.set_threshold(young, *older)


def connect(graph: Graph) -> tuple[list[Node], dict[str, Blob]]:
    """The graph must have its Splits already. All values of one name use the same blob."""
    named = {name: Blob() for name in graph.latest}
    hidden = {value: Blob() for value in graph.producers if graph.is_set_aside(value)}
    nodes: list[Node] = []
    blobs: dict[str, Blob] = OrderedDict()
    for op in graph.ops:
        top = [named.get(value.name) or Blob() for value in op.tops]
        blobs.update(zip((value.name for value in op.tops), top, strict=True))
        overwritten = (i for i, value in enumerate(op.tops) if graph.overwriter(value))
        op.layer.overwritten_tops = {*op.in_place, *overwritten}
        if op.is_a(Role.SOURCE | Role.USER_CODE):  # They may draw random numbers in `setup`.
            _fill_params(nodes)
        nodes.append(Node(op, [named[value.name] for value in op.bottoms], top, hidden))
        nodes[-1].setup()
    _fill_params(nodes)
    # Views share their memory from the start, or a script could hold an array that no pass reads.
    for node in (node for node in nodes if node.op.is_a(Role.VIEW)):
        for index, blob in enumerate(node.top):
            if index not in node.layer.overwritten_tops:
                blob.values.share(node.bottom[0].values)
    return nodes, blobs


def _fill_params(nodes: Sequence[Node]) -> None:
    """Is called as late as Caffe's order of random draws allows, to refuse a huge net unfilled."""
    memory.require("holding the weights", memory.weights(nodes))
    for layer in (node.layer for node in nodes if node.layer.unfilled):
        with locating(layer):
            layer.fill_params()
