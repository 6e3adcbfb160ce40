"""Where a layer's output channels go, up to the next layers with weights."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from pycaffe_lite.core import Array, Layer, Role
from pycaffe_lite.net import Net
from pycaffe_lite.net.node import Node


@dataclass
class Arrival:
    """A layer's units, as they reach a later layer."""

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
    carriers: list[Arrival] = field(default_factory=list)
    """Layers that have a parameter for each channel."""
    readers: list[Arrival] = field(default_factory=list)
    obstacle: str | None = None
    """Why no unit can be taken out."""


class RouteFinder:
    def __init__(self, net: Net, pinned: dict[str, str], unfrozen: set[str]) -> None:
        """`pinned` has the blobs that must keep their channels, each with the reason.

        `unfrozen` names the BatchNorm layers that will use each batch's statistics.
        """
        self._pinned, self._unfrozen = pinned, unfrozen
        self._graph, self._nodes = net.graph, {node.op: node for node in net.nodes}
        self._users = Counter(p.name for op in net.graph.ops for p in op.spec.param if p.name)

    def route(self, source: Node) -> Route:
        if not self._mixes_all_channels(source):
            return Route(obstacle="the layer has groups, several tops or shared weights")
        route, units = Route(), source.top[0].shape[1]
        pending = [Arrival(source, np.arange(units)[:, None], np.zeros(units, bool))]
        while pending and not route.obstacle:
            arrival = pending.pop()
            for value in arrival.node.op.tops:
                if value.name in self._pinned:
                    route.obstacle = self._pinned[value.name]
                    continue
                for op, index in self._graph.readers[value]:
                    pending += self._enter(route, arrival, self._nodes[op], index)
        return route

    def _enter(self, route: Route, last: Arrival, node: Node, index: int) -> list[Arrival]:
        """Notes the layer in the route. Returns where the units are after it, if they go on."""
        layer, arrival = node.layer, replace(last, node=node)
        if self._mixes_all_channels(node):
            route.readers.append(arrival)
            return []
        places = layer.channel_places(last.places, index, node.bottom, node.top)
        if places is None or self._is_shared(layer):
            route.obstacle = f"{layer} needs all its channels"
            return []
        if layer.name in self._unfrozen:
            _unsettle(arrival, "they reach a BatchNorm with `use_global_stats: false`")
        elif affine := layer.channel_affine():
            arrival.silenced = last.silenced | ~affine[0][places].any(axis=1)
        elif Role.POOLS_GLOBALLY in layer.roles and last.bordered:
            _unsettle(arrival, f"their constant output meets padding on its way into {layer}")
        arrival.bordered |= Role.AVERAGES_PADDING in layer.roles
        route.carriers += [arrival] if layer.blobs else []
        return [replace(arrival, places=places)]

    def _mixes_all_channels(self, node: Node) -> bool:
        if not mixes_on_axis_1(node) or self._is_shared(node.layer):
            return False
        is_grouped = getattr(node.layer, "groups", 1) > 1
        return len(node.top) == 1 and not node.op.in_place and not is_grouped

    def _is_shared(self, layer: Layer) -> bool:
        return any(self._users[param.name] > 1 for param in layer.spec.param)


def _unsettle(arrival: Arrival, reason: str) -> None:
    arrival.silenced, arrival.unsteady = np.zeros_like(arrival.silenced), reason


def mixes_on_axis_1(node: Node) -> bool:
    return node.op.is_a(Role.MIXES_CHANNELS) and node.layer.public.axis == 1
