"""Which channels of a net are the same whatever its input."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pycaffe_lite.core import Array, Layer, Role
from pycaffe_lite.graph import Value
from pycaffe_lite.net import Net
from pycaffe_lite.net.node import Node
from pycaffe_lite.net.units import Mixer, channel_places


@dataclass
class Constants:
    """Of one value. Each field has an entry for each position on axis 1."""

    is_dead: Array
    """Whether zero weights or a zero scale have cut it off from the input."""
    is_bordered: Array
    """Whether padding has been mixed into its edges."""
    unsteady: Array
    """If it was cut off and still varies, why."""

    @classmethod
    def where(cls, is_dead: Array) -> "Constants":
        return cls(is_dead.copy(), np.zeros_like(is_dead), np.full(len(is_dead), "", object))

    @property
    def is_constant(self) -> Array:
        return self.is_dead & (self.unsteady == "")


def find_constants(
    net: Net, weights: Mapping[Layer, tuple[Mixer, Array]], unfrozen: set[str]
) -> dict[Value, Constants]:
    """The net has just run. `unfrozen` names the BatchNorms that will use a batch's statistics."""
    found: dict[Value, Constants] = {}
    for node in net.nodes:
        bottoms = [found[value] for value in node.op.bottoms]
        if node.layer in weights:
            tops = [_after_mixer(*weights[node.layer], bottoms[0])]
        elif places := channel_places(node):
            tops = [_after_carrier(node, places, bottoms, unfrozen)] * len(node.top)
        else:
            tops = [Constants.where(np.zeros((*y.shape, 1, 1)[1], bool)) for y in node.top]
        found.update(zip(node.op.tops, tops, strict=True))
    return found


def first_sample(node: Node) -> Array:
    """Of its bottom, as (channels, positions)."""
    x = node.bottom[0].data[0]
    return x.reshape(len(x), -1)


def is_padded(node: Node) -> bool:
    size, out_size = node.bottom[0].shape[2:], node.top[0].shape[2:]
    return node.layer.window is not None and node.layer.window.padded(size, out_size) != size


def _after_mixer(mixer: Mixer, w: Array, x: Constants) -> Constants:
    y = Constants.where(~w.any(axis=(1, 2)))
    if mixer.is_depthwise:
        passes, own = ~y.is_dead, mixer.sources[:, 0]
        meets_padding = first_sample(mixer.node).any(axis=1) & is_padded(mixer.node)
        y.is_dead[passes] = x.is_dead[own][passes]
        y.is_bordered[passes] = (x.is_bordered | meets_padding)[own][passes]
        y.unsteady[passes] = x.unsteady[own][passes]
    return y


def _after_carrier(
    node: Node, places: list[Array], bottoms: list[Constants], unfrozen: set[str]
) -> Constants:
    layer, y = node.layer, Constants.where(np.ones(node.top[0].shape[1], bool))
    for where, x in zip(places, bottoms, strict=True):
        y.is_dead[where] &= x.is_dead[:, None]
        y.is_bordered[where] |= x.is_bordered[:, None]
        y.unsteady[where] = np.where(
            x.unsteady[:, None] == "", y.unsteady[where], x.unsteady[:, None]
        )
    for where, x in zip(places, bottoms, strict=True):
        revived = where[x.is_dead[:, None] & ~y.is_dead[where]]
        y.unsteady[revived] = f"{layer} joins them with live channels"
    if layer.name in unfrozen:
        y.unsteady[:] = "they reach a BatchNorm with `use_global_stats: false`"
    elif affine := layer.channel_affine():
        silenced = affine[0] == 0
        y.is_dead[silenced], y.is_bordered[silenced], y.unsteady[silenced] = True, False, ""
    elif Role.POOLS_GLOBALLY in layer.roles:
        y.unsteady[y.is_bordered] = meets_padding_in(layer)
    y.is_bordered |= Role.AVERAGES_PADDING in layer.roles
    return y


def meets_padding_in(layer: Layer) -> str:
    return f"their constant output meets padding on its way into {layer}"
