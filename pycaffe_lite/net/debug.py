"""What a net tells its listeners under `debug_info`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import hypot
from typing import Literal

import numpy as np

from pycaffe_lite.core import Blob
from pycaffe_lite.core.storage import Buffer
from pycaffe_lite.net.node import Node
from pycaffe_lite.net.parameters import Parameter


@dataclass(frozen=True)
class Magnitude:
    """The mean absolute value of a blob after a layer's forward, or of its gradient."""

    backward: bool
    layer: str
    role: Literal["top", "bottom", "param"]
    blob: str
    value: float


@dataclass(frozen=True)
class ParameterNorms:
    """Of all values, and of all gradients, after a backward pass."""

    l1: tuple[float, float]
    l2: tuple[float, float]


Reading = Magnitude | ParameterNorms


def after_forward(node: Node) -> Iterator[Magnitude]:
    layer = node.layer
    for name, blob in zip((y.name for y in node.op.tops), node.top, strict=True):
        yield Magnitude(False, layer.name, "top", name, _mean_size(blob.values))
    names = dict(enumerate(param.name for param in layer.spec.param))
    for position, blob in enumerate(layer.blobs):
        name = names.get(position) or str(position)
        yield Magnitude(False, layer.name, "param", name, _mean_size(blob.values))


def after_backward(node: Node, blobs: Mapping[str, Blob]) -> Iterator[Magnitude]:
    if not node.op.needs_backward:
        return
    layer = node.layer
    for name, propagated in zip(layer.spec.bottom, node.op.propagate_down, strict=True):
        if propagated:
            yield Magnitude(True, layer.name, "bottom", name, _mean_size(blobs[name].grads))
    for position, blob in enumerate(layer.blobs):
        if blob.needs_grad:
            yield Magnitude(True, layer.name, "param", str(position), _mean_size(blob.grads))


def parameter_norms(parameters: Sequence[Parameter]) -> ParameterNorms:
    values, grads = [p.blob.values for p in parameters], [p.blob.grads for p in parameters]
    return ParameterNorms((_l1(*values), _l1(*grads)), (_l2(*values), _l2(*grads)))


def _mean_size(buffer: Buffer) -> float:
    return _l1(buffer) / max(1, buffer.count)


def _l1(*buffers: Buffer) -> float:
    return sum(float(np.abs(buffer.read_on_host()).sum(dtype=np.float64)) for buffer in buffers)


def _l2(*buffers: Buffer) -> float:
    return hypot(*(np.linalg.norm(b.read_on_host().astype(np.float64).ravel()) for b in buffers))
