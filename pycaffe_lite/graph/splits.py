"""Puts a Split after every value that has several uses, so that each use gets its own gradient."""

from collections.abc import Iterator

from pycaffe_lite.graph.graph import Graph, Op
from pycaffe_lite.schema import messages as pb


def with_splits(graph: Graph) -> Graph:
    graph.refuse_faults()
    specs = {op: pb.copy_of(op.spec) for op in graph.ops}
    return graph.rebuilt([spec for op in graph.ops for spec in _and_splits(op, graph, specs)])


def _and_splits(
    op: Op, graph: Graph, specs: dict[Op, pb.LayerParameter]
) -> Iterator[pb.LayerParameter]:
    """Rewires the readers' `specs` to the Splits."""
    yield specs[op]
    for index, value in enumerate(op.tops):
        if (uses := graph.uses(value)) < 2:
            continue
        name, readers = f"{value.name}_{op.spec.name}_{index}_split", graph.readers[value]
        copies = [f"{name}_{use}" for use in range(uses)]
        split = pb.LayerParameter(
            name=name, type="Split", bottom=[value.name], top=copies, phase=op.spec.phase
        )
        if value.loss_weight:  # The loss is the first use.
            split.loss_weight[:] = [value.loss_weight] + [0] * len(readers)
            specs[op].loss_weight[:] = specs[op].loss_weight or [y.loss_weight for y in op.tops]
            specs[op].loss_weight[index] = 0
        for (reader, position), copy in zip(readers, copies[-len(readers) :], strict=True):
            specs[reader].bottom[position] = copy
        yield split
