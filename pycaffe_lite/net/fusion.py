"""Runs neighbouring layers as one, where that saves passes over memory.

A fused step leaves every blob as its layers would have, and every hidden value that backward reads.
So a pass may be fused in one direction and not in the other, or start anywhere.
"""

from collections.abc import Sequence
from typing import cast

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.reference.normalization import ScaledOutput
from pycaffe_lite.graph import Graph
from pycaffe_lite.graph.merging import fused
from pycaffe_lite.layer_types.activations import ReLU
from pycaffe_lite.layer_types.normalization import BatchNorm
from pycaffe_lite.net.node import Node


class ScaledNormalization:
    """BatchNorm, then in place on its top a Scale for each channel, and perhaps a ReLU."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes, last = nodes, nodes[-1]
        self._norm, self._scale = cast(BatchNorm, nodes[0].layer), nodes[1].layer
        self._slope = cast(ReLU, last.layer).slope if len(nodes) == 3 else None
        self._x, self._normalized, self._y = nodes[0].bottom[0], nodes[1].bottom[0], last.top[0]
        self._keeps_normalized = any(node.op.needs_backward for node in nodes)
        self._passes_gradient = all(n.op.needs_backward and n.op.propagate_down[0] for n in nodes)

    def forward(self, *, checked: bool = False) -> float:
        for node in self.nodes:
            node.reshape()
            if not checked:
                node.check_values()
        x = self._x.values.read_any()
        y = self._y.values.write_any(like=x)
        normalized = self._normalized.values.write_any(like=x) if self._keeps_normalized else y
        self._norm.normalize(x, normalized, self._scaled_output(y))
        return 0.0

    def backward(self, *, checked: bool = False) -> None:
        if not self._passes_gradient:
            for node in reversed(self.nodes):
                node.backward()
            return
        for node in reversed(self.nodes):
            node.check_shapes()
        y, dy = self.nodes[-1].backward_top[0].values.read_any(), self._y.grads.update_any()
        dx, normalized = self._x.grads.write_any(like=dy), self._normalized.values.read_any()
        grads = self._norm.normalize_grad(dy, dx, normalized, self._scaled_output(y))
        for blob, grad in zip(self._scale.slots, grads, strict=False):
            if blob.needs_grad:
                self._scale.ops.copy(grad, blob.grads.update(), add=True)

    def _scaled_output(self, y: Array) -> ScaledOutput:
        scale, *shift = (blob.values.read() for blob in self._scale.slots)
        return ScaledOutput(y, scale, shift[0] if shift else None, self._slope)


Step = Node | ScaledNormalization


def steps_of(graph: Graph, nodes: Sequence[Node]) -> list[Step]:
    by_op = {node.op: node for node in nodes}
    groups = ([by_op[op] for op in group] for group in fused(graph, list(by_op)))
    return [ScaledNormalization(group) if len(group) > 1 else group[0] for group in groups]
