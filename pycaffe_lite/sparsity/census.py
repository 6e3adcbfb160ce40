"""Counts of zeros, by layer."""

from dataclasses import astuple, dataclass

import numpy as np

from pycaffe_lite.core import Blob, Role
from pycaffe_lite.core.storage import Storage
from pycaffe_lite.net import Net
from pycaffe_lite.net.node import Node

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


def distinct_weights(net: Net) -> list[list[tuple[Node, Blob]]]:
    """Each blob of filters or rows, as a list of the layers that share it. Biases are left out."""
    users: dict[Storage, list[tuple[Node, Blob]]] = {}
    for node in net.nodes:
        for blob in filter(node.layer.is_weight, node.params()):
            users.setdefault(blob.values.storage, []).append((node, blob))
    return list(users.values())


def measure_sparsity(net: Net) -> SparsityReport:
    """A shared blob counts once, under its first layer, with the multiply-adds of all."""
    layers: dict[str, Counts] = {}
    samples = max(1, _batch_size(net))
    for users in distinct_weights(net):
        owner, weights = users[0]
        size = np.abs(weights.values.read_on_host())
        alive = size.reshape(owner.layer.unit_shape(weights)).any(axis=(1, 3))
        uses = sum(x.layer.weight_uses(blob, x.bottom, x.top) for x, blob in users) // samples
        name, nonzeros = owner.layer.name, int(np.count_nonzero(size))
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


def _batch_size(net: Net) -> int:
    """A recurrent net's samples are its sequences. In others, the largest input holds them."""
    for node in net.nodes:
        if node.layer.state:
            return node.layer.state.shape[0]
    sources = (node for node in net.nodes if node.op.is_a(Role.SOURCE))
    blobs = (blob for node in sources for blob in node.top if blob.shape)
    return max(blobs, key=lambda blob: blob.count, default=Blob()).shape[0]
