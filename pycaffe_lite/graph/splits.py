"""Puts a Split after every value that has several uses, so that each use gets its own gradient."""

from pycaffe_lite.graph.graph import Graph, Op, Value
from pycaffe_lite.schema import messages as pb


def with_splits(graph: Graph) -> Graph:
    """The result takes over the layers and edits them, so `graph` cannot be used afterwards."""
    graph.refuse_faults()
    result = graph.rebuilt([])
    for op in graph.ops:
        splits = [_split(op, y, graph) for y in op.tops if graph.uses(y) > 1]
        result.connect(Op(op.layer))
        for split in splits:
            result.add(split)
    return result


def _split(op: Op, value: Value, graph: Graph) -> pb.LayerParameter:
    """Defines the Split for one top, and moves that top's readers and loss weight over to it."""
    index, readers = op.tops.index(value), graph.readers[value]
    name = f"{value.name}_{op.spec.name}_{index}_split"
    copies = [f"{name}_{use}" for use in range(graph.uses(value))]
    split = pb.LayerParameter(
        name=name, type="Split", bottom=[value.name], top=copies, phase=op.spec.phase
    )
    if value.loss_weight:  # The loss is the first use.
        split.loss_weight[:] = [value.loss_weight] + [0] * len(readers)
        op.spec.loss_weight[:] = op.spec.loss_weight or [y.loss_weight for y in op.tops]
        op.spec.loss_weight[index] = 0
    for (reader, position), copy in zip(readers, copies[-len(readers) :], strict=True):
        reader.spec.bottom[position] = copy
    return split
