"""Creates a net's layers and the blobs between them."""

from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path

import pycaffe_lite.layers  # noqa: F401 (registers the layer types)
from pycaffe_lite.core.blob import Blob
from pycaffe_lite.core.layer import describe, layer_class
from pycaffe_lite.errors import NetError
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
        node.setup()
        writers.update({name: (node, index) for index, name in enumerate(spec.top)})
        nodes.append(node)
    return nodes, blobs


def unread_tops(specs: Sequence[pb.LayerParameter]) -> list[str]:
    """A net's outputs, sorted by name."""
    unread: set[str] = set()
    for spec in specs:
        unread.difference_update(spec.bottom)
        unread.update(spec.top)
    return sorted(unread)
