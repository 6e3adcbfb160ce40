"""Finds the ops that can be merged with the one before them, once the layers are set up."""

from collections.abc import Collection, Iterator, Sequence

from pycaffe_lite.core import Role
from pycaffe_lite.graph.graph import Graph, Op, Value

_FUSED_CHAIN = ("normalize", "scale", "rectify")


def fused(graph: Graph, ops: Sequence[Op]) -> Iterator[Sequence[Op]]:
    """Cuts neighbouring ops into the groups that one kernel can run. Most hold a single op."""
    start = 0
    while start < len(ops):
        length = max(1, _chain_length(graph, ops[start : start + len(_FUSED_CHAIN)]))
        yield ops[start : start + length]
        start += length


def _chain_length(graph: Graph, ops: Sequence[Op]) -> int:
    for length, (op, part) in enumerate(zip(ops, _FUSED_CHAIN, strict=False)):
        if not op.layer.declares("fuses_as") or op.layer.fuses_as != part:
            return length
        follows = length == 0 or (op.in_place and op.bottoms == ops[length - 1].tops)
        # The kernel keeps the normalized values for backward, but no others.
        needs_input = part != "scale" and op.in_place and graph.is_set_aside(op.bottoms[0])
        if not follows or needs_input or op.tops[0].loss_weight:
            return length
    return len(ops)


def foldable(graph: Graph, outputs: Collection[str]) -> set[Value]:
    """The values that only one layer reads, so that it may be folded into the one before it."""
    shown = {graph.latest[name] for name in outputs if name in graph.latest}
    shown.update(y for op in graph.having(Role.VIEW) if len(op.tops) > 1 for y in op.tops)
    return graph.producers.keys() - shown
