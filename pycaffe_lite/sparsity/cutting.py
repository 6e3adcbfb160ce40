"""Finds the units that a net can do without, and folds away what they contributed."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pycaffe_lite.core import Array
from pycaffe_lite.net import Net
from pycaffe_lite.net.node import Node
from pycaffe_lite.net.units import Mixer, Units, is_mixer
from pycaffe_lite.sparsity.constants import (
    Constants,
    find_constants,
    first_sample,
    is_padded,
    meets_padding_in,
)


class Cut(NamedTuple):
    """A layer after the cuts."""

    arrays: list[Array]
    groups: int | None = None
    """For a depthwise convolution, how many are left."""


class Cutter:
    """Works on a net that has just run forward: constant channels are read off its blobs.

    A cut only zeroes weights in a working copy. That leaves the function and those constants as
    they were, and may let further cuts follow.
    """

    def __init__(self, net: Net, pinned: Mapping[str, str], unfrozen: set[str]) -> None:
        self._units = units = Units(net, pinned)
        self._weights = {
            m.layer: (m, m.by_channel(m.layer.blobs[0].data).copy()) for m in units.mixers
        }
        self._biases = {mixer.layer: _bias_of(mixer) for mixer in units.mixers}
        self._is_gone = np.zeros(units.count, bool)
        while True:
            constants = find_constants(net, self._weights, unfrozen)
            inputs = [constants[mixer.node.op.bottoms[0]] for mixer in units.makers]
            is_idle, obstacles = self._survey(inputs)
            going = self._within_limits(obstacles == "", obstacles)
            if not going.any():
                break
            self._cut(going)
        self.kept: dict[str, tuple[int, str]] = {}
        """By layer, how many dead units stay, and why."""
        for mixer in units.mixers:
            is_dead = ~self._weights[mixer.layer][1].any(axis=(1, 2))
            is_dead |= is_idle[mixer.outputs] & (not mixer.is_depthwise)
            reasons = obstacles[mixer.outputs[is_dead & ~self._is_gone[mixer.outputs]]]
            if len(reasons):
                self.kept[mixer.layer.name] = len(reasons), reasons[0]
        for layer in (x.layer for x in net.nodes if is_mixer(x) and x.layer not in self._weights):
            is_alive = (
                layer.blobs[0].data.reshape(layer.unit_shape(layer.blobs[0])).any(axis=(1, 3))
            )
            if count := int((~is_alive).sum()):
                self.kept[layer.name] = count, "the layer has several tops or shared weights"

    def result(self, node: Node) -> Cut:
        """A bias is added if a constant needs one."""
        layer, own = node.layer, [blob.values.read_on_host() for blob in node.layer.blobs]
        gone = [self._is_gone[self._units.of[x]] for x in (*node.op.bottoms, *node.op.tops)]
        if not any(map(np.any, gone)):
            return Cut(own)
        if layer not in self._weights:  # BatchNorm's total and a shared slope have no channels.
            return Cut([array[~gone[0]] if array.size > 1 else array for array in own])
        (mixer, w), (inputs, outputs) = self._weights[layer], (~side for side in gone)
        w = w[outputs[:, None] & inputs[mixer.sources]].reshape(outputs.sum(), -1)
        w = w.reshape(len(w), -1, *own[0].shape[2:]) if layer.window else layer.public.out_by_in(w)
        bias = self._biases[layer][outputs]
        arrays = [w, bias] if len(own) > 1 or bias.any() else [w]
        return Cut(arrays, int(inputs.sum()) if mixer.is_depthwise else None)

    def _survey(self, inputs: list[Constants]) -> tuple[Array, Array]:
        """For each unit: whether it is dead where some layer reads it, and why it has to stay."""
        is_idle, obstacles = np.zeros(self._units.count, bool), self._units.obstacles.copy()
        for mixer, x in zip(self._units.makers, inputs, strict=True):
            is_read = np.zeros(len(mixer.inputs), bool)
            is_read[mixer.sources[self._weights[mixer.layer][1].any(axis=2)]] = True
            reasons = np.where(
                x.is_dead | (x.unsteady != ""), x.unsteady, f"{mixer.layer} reads them"
            )
            reasons[x.is_constant & ~_is_foldable(mixer.node, x)] = meets_padding_in(mixer.layer)
            is_new = is_read & (reasons != "") & (obstacles[mixer.inputs] == "")
            obstacles[mixer.inputs[is_new]] = reasons[is_new]
            is_idle[mixer.inputs[x.is_dead]] = True
        return is_idle, obstacles

    def _within_limits(self, is_free: Array, obstacles: Array) -> Array:
        """Holds back as many units as keep every layer alive, and all its groups of one size."""
        going, before = is_free & ~self._is_gone, -1
        while before != (before := going.sum()):
            for mixer in self._units.makers:
                for side in (mixer.outputs, mixer.inputs)[: 1 + (mixer.groups > 1)]:
                    groups = side.reshape(mixer.groups, -1)
                    left = (~(self._is_gone | going))[groups].sum(axis=1)
                    reason = f"the groups of {mixer.layer} must be of one size"
                    for units, lacking in zip(groups, max(1, left.max()) - left, strict=True):
                        held = units[going[units]][:lacking]
                        going[held] = False
                        obstacles[held] = (
                            reason if left.any() else "a layer needs at least one unit"
                        )
        return going

    def _cut(self, going: Array) -> None:
        for mixer, w in self._weights.values():
            if not mixer.is_depthwise and (columns := going[mixer.inputs][mixer.sources]).any():
                self._fold(mixer, w * columns[:, :, None])
                w[columns] = 0
            w[going[mixer.outputs]] = 0
        self._is_gone |= going

    def _fold(self, mixer: Mixer, w: Array) -> None:
        """Adds to the bias what those weights make of the constants that they read."""
        values = first_sample(mixer.node).astype(float)[:, : 1 if mixer.layer.window else None]
        values = values.reshape(mixer.groups, 1, w.shape[1], -1)
        terms = w.reshape(mixer.groups, -1, *w.shape[1:]) * values
        self._biases[mixer.layer] += terms.sum(axis=(2, 3)).ravel()


def _bias_of(mixer: Mixer) -> Array:
    _, *bias = mixer.layer.blobs
    return bias[0].data.astype(float) if bias else np.zeros(len(mixer.outputs))


def _is_foldable(reader: Node, x: Constants) -> Array:
    """For each channel: if it were constant, could the reader's bias stand in for it?"""
    values = first_sample(reader)
    if not reader.layer.window:
        return np.ones(len(values), bool)
    # Only zeros look the same with padding around them.
    level = values[:, :1] * ~(x.is_bordered | is_padded(reader))[:, None]
    return np.isclose(values, level, rtol=1e-6, atol=0).all(axis=1)
