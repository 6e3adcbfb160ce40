"""Decides which gradients a backward pass computes, once the layers have their parameters."""

from pycaffe_lite.core import Role
from pycaffe_lite.graph.graph import Graph, Value
from pycaffe_lite.schema import messages as pb


def plan_gradients(graph: Graph, force: bool) -> None:
    """A gradient is computed if it lies on a path from a trainable parameter to a loss.

    `propagate_down` overrides the first half of that, and `force_backward` both.
    """
    _follow_parameters(graph)
    _follow_losses(graph)
    for op in graph.ops:
        layer = op.layer
        differentiable = [layer.differentiable(i) for i in range(len(op.bottoms))]
        for index, possible in enumerate(differentiable):
            if op.propagate_down[index] and not possible and any(differentiable):
                op.faults.append(
                    f"{layer}: no gradient can flow to '{op.bottoms[index].name}'; "
                    "give it `propagate_down: false`"
                )
            op.propagate_down[index] = possible and (op.propagate_down[index] or force)
        for blob in layer.blobs if force else ():
            blob.needs_grad = layer.learns
        op.needs_backward = (op.needs_backward or force) and (
            any(op.propagate_down) or any(blob.needs_grad for blob in layer.blobs)
        )
    _block_leaks(graph)
    _follow_sparse_gradients(graph)
    _keep_placeholders_from_losses(graph)


def _follow_parameters(graph: Graph) -> None:
    trainable: set[Value] = set()
    for op in graph.ops:
        given, wanted = list(op.spec.propagate_down), [x in trainable for x in op.bottoms]
        if given and len(given) != len(wanted):
            op.faults.append(f"{op.layer}: give propagate_down once for each bottom, or not at all")
        op.propagate_down = given if len(given) == len(wanted) else wanted
        op.needs_backward = any(wanted) or any(blob.needs_grad for blob in op.layer.blobs)
        if op.needs_backward:
            trainable.update(op.tops)


def _follow_losses(graph: Graph) -> None:
    receiving: set[Value] = set()
    for op in reversed(graph.ops):
        if not any(y.loss_weight or y in receiving for y in op.tops):
            op.needs_backward, op.propagate_down = False, [False] * len(op.bottoms)
        receiving.update(x for x, on in zip(op.bottoms, op.propagate_down, strict=True) if on)


def _keep_placeholders_from_losses(graph: Graph) -> None:
    reasons: dict[Value, str] = {}
    for op in graph.ops:
        reasons |= {op.tops[i]: reason for i, reason in op.layer.placeholders.items()}
        if reason := next((reasons[x] for x in op.bottoms if x in reasons), None):
            reasons |= dict.fromkeys(op.tops, reason)
            is_loss = any(y.loss_weight for y in op.tops)
            if is_loss and op.needs_backward and op.layer.phase == pb.TRAIN:
                op.faults.append(f"{op.layer} would learn from made-up values: {reason}")


def _follow_sparse_gradients(graph: Graph) -> None:
    sparse: set[Value] = set()
    for op in reversed(graph.ops):
        op.layer.gets_sparse_gradient = is_sparse = bool(op.tops) and sparse.issuperset(op.tops)
        is_elementwise = op.is_a(Role.PER_CHANNEL) and not (op.layer.window or op.layer.statistics)
        if op.is_a(Role.PICKS_FEW) or (is_sparse and is_elementwise):
            sparse.update(x for x in op.bottoms if graph.uses(x) == 1)


def _block_leaks(graph: Graph) -> None:
    """An in-place layer that passes no gradient down still leaves its top's in the shared blob."""
    read_in_backward: set[Value] = set()
    for op in graph.ops:
        exposed = [i for i in op.in_place if op.bottoms[i] in read_in_backward]
        op.blocked = [i for i in exposed if not (op.needs_backward and op.propagate_down[i])]
        read_in_backward.update(op.tops if op.needs_backward else [op.tops[i] for i in exposed])
