"""Which channels of a net stand or fall together.

A unit is born as a filter or a row. It keeps its number through layers that treat each channel
alone. Where two meet in a sum, they become one unit.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pycaffe_lite.core import Array, Layer, Role
from pycaffe_lite.graph import Value
from pycaffe_lite.net.net import Net
from pycaffe_lite.net.node import Node


@dataclass
class Mixer:
    """A Convolution or an InnerProduct, with the unit behind each channel on its two sides."""

    node: Node
    inputs: Array
    outputs: Array

    @property
    def layer(self) -> Layer:
        return self.node.layer

    @property
    def groups(self) -> int:
        return int(getattr(self.layer, "groups", 1))

    @property
    def is_depthwise(self) -> bool:
        """Then its outputs belong to the units of its inputs."""
        return self.groups == len(self.inputs) > 1

    @property
    def sources(self) -> Array:
        """(outputs, channels in a group): the input channel that each filter's weights read."""
        by_group = np.arange(len(self.inputs)).reshape(self.groups, -1)
        return by_group.repeat(len(self.outputs) // self.groups, axis=0)

    def by_channel(self, weights: Array) -> Array:
        """A view of its weights or their gradients as (outputs, channels in a group, the rest)."""
        rows = weights if self.layer.window else self.layer.public.out_by_in(weights)
        return rows.reshape(len(self.outputs), len(self.inputs) // self.groups, -1)


class Units:
    def __init__(self, net: Net, pinned: Mapping[str, str]) -> None:
        """`pinned` names blobs that must keep their channels, each with the reason."""
        self.mixers: list[Mixer] = []
        self.of: dict[Value, Array] = {}
        """The unit at each position on axis 1."""
        self._parents: list[int] = []
        self._obstacles: list[tuple[Array, str]] = []
        self._sharers = Counter(p.name for op in net.graph.ops for p in op.spec.param if p.name)
        for node in net.nodes:
            self._follow(node)
            for value in node.op.tops:
                if value.name in pinned:
                    self._obstacles.append((self.of[value], pinned[value.name]))

        _, numbers = np.unique(
            np.fromiter(map(self._root, range(len(self._parents))), int), return_inverse=True
        )
        self.count = int(numbers.max(initial=-1)) + 1
        self.of = {value: numbers[units] for value, units in self.of.items()}
        for mixer in self.mixers:
            mixer.inputs, mixer.outputs = numbers[mixer.inputs], numbers[mixer.outputs]
        self.obstacles = np.full(self.count, "", object)
        """For each unit, why it cannot go, or nothing."""
        for units, reason in reversed(self._obstacles):
            self.obstacles[numbers[units]] = reason

    @property
    def makers(self) -> list[Mixer]:
        """The layers in which units are born."""
        return [mixer for mixer in self.mixers if not mixer.is_depthwise]

    def _follow(self, node: Node) -> None:
        layer, bottoms = node.layer, [self.of[value] for value in node.op.bottoms]
        is_shared = any(self._sharers[param.name] > 1 for param in layer.spec.param)
        if is_mixer(node) and len(node.top) == 1 and not node.op.in_place and not is_shared:
            mixer = Mixer(node, bottoms[0], self._new(node.top[0].shape[1]))
            if mixer.is_depthwise:
                self._join(mixer.outputs, mixer.inputs[mixer.sources[:, 0]])
            self.mixers.append(mixer)
            self.of[node.op.tops[0]] = mixer.outputs
            return
        places = [] if is_shared else channel_places(node)
        if places:
            units = np.full(node.top[0].shape[1], -1)
            for where, own in zip(places, bottoms, strict=True):
                arriving, met = np.broadcast_to(own[:, None], where.shape), units[where] >= 0
                self._join(units[where][met], arriving[met])
                units[where] = arriving
            self.of.update(dict.fromkeys(node.op.tops, units))
            return
        # One unit stands for all the channels of a top that cannot be cut.
        tops = [self._new(1).repeat((*blob.shape, 1, 1)[1]) for blob in node.top]
        self.of.update(zip(node.op.tops, tops, strict=True))
        why = "has shared weights" if is_shared else "needs all its channels"
        self._obstacles += [(units, f"{layer} {why}") for units in (*bottoms, *tops)]

    def _new(self, count: int) -> Array:
        self._parents += (units := range(len(self._parents), len(self._parents) + count))
        return np.array(units, int)

    def _root(self, unit: int) -> int:
        while (parent := self._parents[unit]) != unit:
            self._parents[unit] = unit = self._parents[parent]
        return unit

    def _join(self, first: Array, second: Array) -> None:
        for pair in zip(first.tolist(), second.tolist(), strict=True):
            low, high = sorted(map(self._root, pair))
            self._parents[high] = low


def is_mixer(node: Node) -> bool:
    return node.op.is_a(Role.MIXES_CHANNELS) and node.layer.public.axis == 1


def channel_places(node: Node) -> list[Array]:
    """For each bottom, (channels, k): where they lie in the top. Empty if the layer mixes them."""
    if not node.top or min(len(blob.shape) for blob in (*node.bottom, *node.top)) < 2:
        return []
    places = [
        node.layer.channel_places(np.arange(blob.shape[1])[:, None], index, node.bottom, node.top)
        for index, blob in enumerate(node.bottom)
    ]
    return [] if any(where is None for where in places) else places
