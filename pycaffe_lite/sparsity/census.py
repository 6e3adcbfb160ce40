"""Counts of zeros, by layer."""

from dataclasses import astuple, dataclass

import numpy as np

from pycaffe_lite.core.blob import Blob
from pycaffe_lite.core.roles import Role
from pycaffe_lite.net import Net
from pycaffe_lite.net.parameters import Parameter

NEAR_ZERO = 1e-4


@dataclass(frozen=True)
class Counts:
    weights: int = 0
    zeros: int = 0
    near_zeros: int = 0
    """Not zero, but smaller than NEAR_ZERO."""
    units: int = 0
    dead_units: int = 0
    """Filters or rows whose weights are all zero."""
    multiply_adds: int = 0
    """For one sample."""
    nonzero_multiply_adds: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class SparsityReport:
    layers: dict[str, Counts]

    @property
    def total(self) -> Counts:
        return sum(self.layers.values(), Counts())


def weight_parameters(net: Net) -> list[Parameter]:
    """The distinct blobs of filters or rows: not biases, scales or statistics."""
    return [each for each in net.parameters if each.owner.is_weight(each.blob)]


def measure_sparsity(net: Net) -> SparsityReport:
    """A shared blob counts once, under its first layer, with the multiply-adds of all."""
    layers: dict[str, Counts] = {}
    for parameter in weight_parameters(net):
        size = np.abs(parameter.blob.values.read_on_host())
        alive = size.reshape(parameter.unit_shape).any(axis=(1, 3))
        nonzeros, uses = int(np.count_nonzero(size)), _uses(net, parameter)
        name = parameter.owner.name
        layers[name] = layers.get(name, Counts()) + Counts(
            weights=size.size,
            zeros=size.size - nonzeros,
            near_zeros=int(np.count_nonzero((size > 0) & (size < NEAR_ZERO))),
            units=alive.size,
            dead_units=int(np.count_nonzero(~alive)),
            multiply_adds=size.size * uses,
            nonzero_multiply_adds=nonzeros * uses,
        )
    return SparsityReport(layers)


def _uses(net: Net, parameter: Parameter) -> int:
    """How often each of its weights is multiplied for one sample."""
    storage = parameter.blob.values.storage
    pairs = ((node, blob) for node in net.nodes for blob in node.layer.blobs)
    uses = sum(
        node.layer.weight_uses(blob, node.bottom, node.top)
        for node, blob in pairs
        if blob.values.storage is storage
    )
    return uses // max(1, _batch_size(net)) if uses else 0


def _batch_size(net: Net) -> int:
    """A recurrent net's samples are its sequences. In others, the largest input holds them."""
    for node in net.nodes:
        if node.layer.state:
            return node.bottom[0].shape[1]
    sources = (node for node in net.nodes if node.op.is_a(Role.SOURCE))
    blobs = (blob for node in sources for blob in node.top if blob.shape)
    return max(blobs, key=lambda blob: blob.count, default=Blob()).shape[0]
