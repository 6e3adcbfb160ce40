"""Where a layer's output channels go, up to the next layers with weights."""

from collections import Counter
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.core.layer import Layer
from pycaffe_lite.dialects.mobilenet import DepthwiseConvolution
from pycaffe_lite.layer_types.activations import Elementwise
from pycaffe_lite.layer_types.convolution import Convolution
from pycaffe_lite.layer_types.dense import InnerProduct
from pycaffe_lite.layer_types.normalization import BatchNorm, Broadcast, Scale
from pycaffe_lite.layer_types.pooling import Pooling
from pycaffe_lite.layer_types.routing import Concat, Split
from pycaffe_lite.net import Net
from pycaffe_lite.net.node import Node

Mixer = Convolution | InnerProduct
"""A layer in which every output channel reads every input channel."""


@dataclass
class Stop:
    node: Node
    places: Array
    """(units, k): where each unit's values lie on axis 1 of the node's bottom."""
    silenced: Array
    """For each unit, whether a zero scale on the way has made it constant."""
    unsteady: str = ""
    """Why a constant on the way here changes with the batch or the input's size, if it does."""
    bordered: bool = False
    """Whether an average has mixed padding into the constants along their edges."""


@dataclass
class Route:
    carriers: list[Stop] = field(default_factory=list)
    """Layers that have a parameter for each channel."""
    readers: list[Stop] = field(default_factory=list)
    obstacle: str | None = None
    """Why no unit can be taken out."""


class RouteFinder:
    def __init__(self, net: Net, pinned: dict[str, str], unfrozen: set[str]) -> None:
        """`pinned` has the blobs that must keep their channels, each with the reason.

        `unfrozen` names the BatchNorm layers that will use each batch's statistics.
        """
        self._pinned, self._unfrozen = pinned, unfrozen
        self._readers: dict[tuple[Node, int], tuple[Node, int]] = {}
        writers: dict[str, tuple[Node, int]] = {}
        for node in net.nodes:  # After Splits, a top has at most one reader.
            spec = node.layer.spec
            self._readers |= {writers[name]: (node, i) for i, name in enumerate(spec.bottom)}
            writers |= {name: (node, i) for i, name in enumerate(spec.top)}
        self._users = Counter(
            blob.values.storage for layer in net.core_layers for blob in layer.blobs
        )

    def route(self, source: Node) -> Route:
        units = source.top[0].shape[1]
        route, pending = Route(), [Stop(source, np.arange(units)[:, None], np.zeros(units, bool))]
        if not self._is_plain_mixer(source):
            return Route(obstacle="the layer has groups, several tops or shared weights")
        while pending and not route.obstacle:
            stop = pending.pop()
            for index, name in enumerate(stop.node.layer.spec.top):
                if name in self._pinned:
                    route.obstacle = self._pinned[name]
                elif (stop.node, index) in self._readers:
                    pending += self._enter(route, stop, *self._readers[stop.node, index])
        return route

    def _enter(self, route: Route, last: Stop, node: Node, index: int) -> list[Stop]:
        """Notes the layer in the route. Returns where the units are after it, if they go on."""
        layer, places, stop = node.layer, last.places, replace(last, node=node)
        if self._is_plain_mixer(node):
            route.readers.append(stop)
            return []
        if isinstance(layer, Concat) and layer.axis == 1:
            return [replace(stop, places=places + sum(layer.sizes[:index]))]
        if layer.type == "Flatten" and node.top[0].shape == node.bottom[0].around(0)[1:]:
            return [replace(stop, places=spread(places, prod(node.bottom[0].shape[2:])))]
        if not _keeps_channels_apart(node) or self._is_shared(layer):
            route.obstacle = f"{layer} needs all its channels"
            return []
        if isinstance(layer, Scale):
            stop.silenced = last.silenced | ~layer.blobs[0].data[places].any(axis=1)
        elif layer.name in self._unfrozen:
            _unsettle(stop, "they reach a BatchNorm with `use_global_stats: false`")
        elif isinstance(layer, Pooling) and layer.is_global and last.bordered:
            _unsettle(stop, f"their constant output meets padding on its way into {layer}")
        elif isinstance(layer, Pooling) and layer.method == "AVE":
            stop.bordered |= any(layer.window.pad)
        route.carriers += [stop] if layer.blobs else []
        return [stop]

    def _is_plain_mixer(self, node: Node) -> bool:
        layer = node.layer
        if not isinstance(layer, Mixer) or self._is_shared(layer):
            return False
        simple = len(node.top) == 1 and not node.in_place and layer.axis == 1
        grouped = getattr(layer, "groups", 1) > 1 or isinstance(layer, DepthwiseConvolution)
        return simple and not grouped

    def _is_shared(self, layer: Layer) -> bool:
        return any(self._users[blob.values.storage] > 1 for blob in layer.blobs)


def _unsettle(stop: Stop, reason: str) -> None:
    stop.silenced, stop.unsteady = np.zeros_like(stop.silenced), reason


def spread(places: Array, size: int) -> Array:
    """Where channels of `size` elements lie once they are flattened."""
    return (places[:, :, None] * size + np.arange(size)).reshape(len(places), -1)


def _keeps_channels_apart(node: Node) -> bool:
    layer = node.layer
    if isinstance(layer, Broadcast):
        return len(node.bottom) == 1 and layer.per_channel
    if isinstance(layer, Pooling):
        return len(node.top) == 1
    return isinstance(layer, Elementwise | BatchNorm | Split)
