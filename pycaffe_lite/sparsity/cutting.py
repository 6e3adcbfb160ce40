"""Finds the units that a net can do without, and folds away what they contributed."""

from collections import defaultdict
from dataclasses import dataclass
from math import prod

import numpy as np

from pycaffe_lite.core import Array, Layer
from pycaffe_lite.net import Net
from pycaffe_lite.net.node import Node
from pycaffe_lite.sparsity.routes import Arrival, Route, RouteFinder, mixes_on_axis_1


@dataclass
class _Weights:
    """A working copy of a Convolution's or an InnerProduct's parameters."""

    w: Array
    """(outputs, input channels, taps or positions)."""
    bias: Array


class Cutter:
    """Works on a net that has just run forward: constant channels are read off its blobs.

    A cut only zeroes weights, which leaves the function and those constants as they were, and
    may let further cuts follow. `arrays` then leaves the zeroed units out.
    """

    def __init__(self, net: Net, finder: RouteFinder) -> None:
        mixing = list(filter(mixes_on_axis_1, net.nodes))
        self._weights = {node.layer: _working_copy(node) for node in mixing}
        self._gone_outputs: dict[Layer, set[int]] = defaultdict(set)
        self._gone_inputs: dict[Layer, set[int]] = defaultdict(set)
        self.kept: dict[str, tuple[int, str]] = {}
        """By layer, how many dead units stay, and why."""
        routes = {node.layer: finder.route(node) for node in mixing}
        while sum(self._cut(layer, route) for layer, route in routes.items()):
            pass

    def arrays(self, layer: Layer) -> list[Array]:
        """The layer's parameters after the cuts. A bias is added if a constant needs one."""
        own = [blob.values.read_on_host() for blob in layer.blobs]
        outputs, inputs = sorted(self._gone_outputs[layer]), sorted(self._gone_inputs[layer])
        if not outputs and not inputs:
            return own
        if layer not in self._weights:  # BatchNorm's total and a shared slope have no channels.
            return [np.delete(a, inputs) if a.size > 1 else a for a in own]
        weights = self._weights[layer]
        w = np.delete(np.delete(weights.w, outputs, 0), inputs, 1)
        if layer.window:
            w = w.reshape(*w.shape[:2], *own[0].shape[2:])
        else:
            w = layer.public.out_by_in(w.reshape(len(w), -1))
        bias = np.delete(weights.bias, outputs)
        return [w, bias] if len(own) > 1 or bias.any() else [w]

    def _cut(self, layer: Layer, route: Route) -> int:
        """Returns how many more of the layer's units went."""
        w = self._weights[layer].w
        present, dead = np.ones(len(w), bool), ~w.any(axis=(1, 2))
        present[list(self._gone_outputs[layer])] = False
        going, idle, reason = present & (not route.obstacle), dead.copy(), route.obstacle
        for arrival in route.readers if not route.obstacle else ():
            constant = (dead & (not arrival.unsteady)) | arrival.silenced
            foldable = _foldable(arrival)
            unread = ~self._weights[arrival.node.layer].w[:, arrival.places].any(axis=(0, 2, 3))
            going &= unread | (constant & foldable)
            idle |= constant
            if (present & constant & ~foldable & ~unread).any():
                reason = f"their constant output meets padding on its way into {arrival.node.layer}"
            elif (present & dead & ~constant & ~unread).any():
                reason = arrival.unsteady
        if going.sum() == present.sum():
            going[going.argmax()], reason = False, "a layer needs at least one unit"

        self.kept.pop(layer.name, None)
        if reason and (count := int((idle & present & ~going).sum())):
            self.kept[layer.name] = count, reason
        for arrival in route.readers if going.any() else ():
            self._fold(arrival, going)
        for arrival in (*route.carriers, *route.readers):
            self._gone_inputs[arrival.node.layer].update(arrival.places[going].ravel().tolist())
        self._gone_outputs[layer].update(np.flatnonzero(going).tolist())
        w[going] = 0
        return int(going.sum())

    def _fold(self, arrival: Arrival, units: Array) -> None:
        weights, places = self._weights[arrival.node.layer], arrival.places[units].ravel()
        values = _first_sample(arrival.node)[places]
        if arrival.node.layer.window:
            values = values[:, :1]
        weights.bias += (weights.w[:, places] * values.astype(float)).sum(axis=(1, 2))
        weights.w[:, places] = 0


def _working_copy(node: Node) -> _Weights:
    layer = node.layer
    w = layer.blobs[0].data
    if not layer.window:
        w = layer.public.out_by_in(w).reshape(node.top[0].shape[1], node.bottom[0].shape[1], -1)
    bias = layer.blobs[1].data if len(layer.blobs) > 1 else np.zeros(len(w))
    return _Weights(w.reshape(*w.shape[:2], prod(w.shape[2:])).copy(), bias.astype(float))


def _first_sample(node: Node) -> Array:
    x = node.bottom[0].data[0]
    return x.reshape(len(x), -1)


def _foldable(arrival: Arrival) -> Array:
    """For each unit: if it were constant, could the reader's bias stand in for it?"""
    layer, values = arrival.node.layer, _first_sample(arrival.node)[arrival.places]
    if not layer.window:
        return np.ones(len(values), bool)
    size, out_size = arrival.node.bottom[0].shape[2:], arrival.node.top[0].shape[2:]
    # Only zeros look the same with padding around them.
    level = values[:, :, :1] * (
        layer.window.padded(size, out_size) == size and not arrival.bordered
    )
    return np.isclose(values, level, rtol=1e-6, atol=0).all(axis=(1, 2))
