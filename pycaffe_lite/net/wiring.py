"""Creates a net's layers and the blobs between them."""

from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path

from pycaffe_lite.core.blob import Blob
from pycaffe_lite.core.layer import describe
from pycaffe_lite.core.registry import layer_class
from pycaffe_lite.errors import NetError, locating
from pycaffe_lite.layer_types.python import Python
from pycaffe_lite.layer_types.routing import Split
from pycaffe_lite.layer_types.shaping import View
from pycaffe_lite.layer_types.sources import Source
from pycaffe_lite.net import memory
from pycaffe_lite.net.node import Node
from pycaffe_lite.net.splits import is_in_place, loss_weights, top_names
from pycaffe_lite.schema import messages as pb


def connect(
    specs: Sequence[pb.LayerParameter], defined_in: Path | None
) -> tuple[list[Node], dict[str, Blob]]:
    """Sets the layers up in order. `specs` already have their Splits."""
    nodes: list[Node] = []
    blobs: dict[str, Blob] = OrderedDict()
    writers: dict[str, tuple[Node, int]] = {}
    for spec in specs:
        bottom = [blobs[name] for name in spec.bottom]
        for index, name in enumerate(spec.top):
            if not is_in_place(spec, index):
                if name in blobs:
                    raise NetError(f"{describe(spec)}: a Split already makes top '{name}'")
                blobs[name] = Blob()
        if not spec.top:
            blobs.update({name: Blob() for name in top_names(spec)})
        top = [blobs[name] for name in top_names(spec)]

        node = Node(layer_class(spec)(spec, defined_in), bottom, top, loss_weights(spec))
        for index in node.in_place:
            node.overwrite(index, *writers[spec.top[index]])
        if isinstance(node.layer, Source | Python):  # They may draw random numbers in `setup`.
            _fill_params(nodes)
        node.setup()
        writers.update({name: (node, index) for index, name in enumerate(spec.top)})
        nodes.append(node)
    _fill_params(nodes)
    for node in nodes:
        _share_memory(node)
    return nodes, blobs


def _fill_params(nodes: Sequence[Node]) -> None:
    """As late as Caffe's order of random draws allows, when the most is known of the net's size."""
    memory.require("holding the weights", memory.weights(nodes))
    for node in nodes:
        with locating(node.layer):
            node.layer.fill_params()


def _share_memory(node: Node) -> None:
    """Before Python can hold a top, so that its writes reach a pass that starts after the layer."""
    if isinstance(node.layer, Split | View):
        for index, top in enumerate(node.top):
            if index not in node.layer.overwritten_tops:
                top.values.share(node.bottom[0].values)


def unread_tops(specs: Sequence[pb.LayerParameter]) -> list[str]:
    """A net's outputs, sorted by name."""
    unread: set[str] = set()
    for spec in specs:
        unread.difference_update(spec.bottom)
        unread.update(spec.top)
    return sorted(unread)
