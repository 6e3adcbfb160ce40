"""Decides which gradients a backward pass computes."""

from collections.abc import Sequence

from pycaffe_lite.errors import NetError
from pycaffe_lite.net.node import Node


def plan_backward(nodes: Sequence[Node], force: bool) -> None:
    """A gradient is computed if it lies on a path from a trainable parameter to a loss.

    `propagate_down` overrides the first half of that, and `force_backward` both.
    """
    _follow_parameters(nodes)
    _follow_losses(nodes)
    for node in nodes:
        layer = node.layer
        differentiable = [layer.differentiable(i) for i in range(len(node.bottom))]
        for name, wanted, possible in zip(
            layer.spec.bottom, node.propagate_down, differentiable, strict=True
        ):
            if wanted and not possible and any(differentiable):
                raise NetError(
                    f"{layer}: no gradient can flow to '{name}'; give it `propagate_down: false`"
                )
        node.propagate_down = [
            possible and (wanted or force)
            for wanted, possible in zip(node.propagate_down, differentiable, strict=True)
        ]
        for blob in layer.blobs if force else ():
            blob.needs_grad = layer.learns
        node.needs_backward = (node.needs_backward or force) and (
            any(node.propagate_down) or any(blob.needs_grad for blob in layer.blobs)
        )
    _block_leaks(nodes)


def _follow_parameters(nodes: Sequence[Node]) -> None:
    trainable: set[str] = set()
    for node in nodes:
        spec = node.layer.spec
        if spec.propagate_down and len(spec.propagate_down) != len(spec.bottom):
            raise NetError(f"{node.layer}: give propagate_down once for each bottom, or not at all")
        wanted = [name in trainable for name in spec.bottom]
        node.propagate_down = list(spec.propagate_down) or wanted
        node.needs_backward = any(wanted) or any(blob.needs_grad for blob in node.layer.blobs)
        if node.needs_backward:
            trainable.update(spec.top)


def _follow_losses(nodes: Sequence[Node]) -> None:
    receiving: set[str] = set()
    for node in reversed(nodes):
        spec = node.layer.spec
        if not any(node.loss_weights) and receiving.isdisjoint(spec.top):
            node.needs_backward = False
            node.propagate_down = [False] * len(spec.bottom)
        receiving.difference_update(spec.top)
        receiving.update(
            name for name, on in zip(spec.bottom, node.propagate_down, strict=True) if on
        )


def _block_leaks(nodes: Sequence[Node]) -> None:
    """In place, a gradient that a layer does not pass down still lies in its bottom."""
    read_in_backward: set[str] = set()
    for node in nodes:
        names = node.layer.spec.top
        for i in node.in_place:
            if (
                not (node.needs_backward and node.propagate_down[i])
                and names[i] in read_in_backward
            ):
                node.blocked.append(node.top[i])
        if node.needs_backward:
            read_in_backward.update(names)
