"""Gives a graph's ops their blobs, and sets the layers up."""

from collections import OrderedDict
from collections.abc import Sequence

from pycaffe_lite.core.blob import Blob
from pycaffe_lite.core.roles import Role
from pycaffe_lite.errors import locating
from pycaffe_lite.graph import Graph
from pycaffe_lite.net import memory
from pycaffe_lite.net.node import Node


def connect(graph: Graph) -> tuple[list[Node], dict[str, Blob]]:
    """The graph has its Splits. The values of one name take turns in one blob."""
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
    # Before Python can hold a top, so that its writes reach a pass that starts after the layer.
    for node in (node for node in nodes if node.op.is_a(Role.VIEW)):
        for index, blob in enumerate(node.top):
            if index not in node.layer.overwritten_tops:
                blob.values.share(node.bottom[0].values)
    return nodes, blobs


def _fill_params(nodes: Sequence[Node]) -> None:
    """As late as Caffe's order of random draws allows, when the most is known of the net's size."""
    memory.require("holding the weights", memory.weights(nodes))
    for node in nodes:
        with locating(node.layer):
            node.layer.fill_params()
