"""The groups of a blob's weights that a group penalty takes to zero together."""

from collections.abc import Iterator

from pycaffe_lite.core import Shape
from pycaffe_lite.errors import SolverError
from pycaffe_lite.net.parameters import Parameter
from pycaffe_lite.schema import messages as pb

SNAP_TO_ZERO = 1e-4
"""Wen's structured sparsity has no proximal step. It takes weights this small for zeros."""


def is_structured(p: pb.SolverParameter) -> bool:
    return bool(p.breadth_decay or p.kernel_shape_decay or p.block_group_decay)


def groupings(p: pb.SolverParameter, parameter: Parameter) -> Iterator[tuple[Shape, float]]:
    """Each with its decay. A grouping is a view with four axes, as `GroupPenalty` takes."""
    spec = parameter.spec
    if decay := p.group_decay * spec.group_decay_mult:
        yield parameter.unit_shape, decay
    if not is_structured(p):
        return
    groups, rows, columns = as_matrices(parameter)
    if decay := p.kernel_shape_decay * spec.kernel_shape_decay_mult:
        yield (groups, rows, columns, 1), decay
    if decay := p.breadth_decay * spec.breadth_decay_mult:
        yield (groups * rows, 1, 1, columns), decay
    for block in spec.block_group_lasso:
        if decay := p.block_group_decay * block.block_decay_mult:
            height, width = block.ydimen, block.xdimen
            if not (height and width) or groups * rows % height or columns % width:
                raise SolverError(
                    f"{parameter.owner}: blocks of {height} x {width} do not tile its "
                    f"{groups * rows} x {columns} weights"
                )
            yield (groups * rows // height, height, columns // width, width), decay


def as_matrices(parameter: Parameter) -> tuple[int, int, int]:
    """A matrix for each of a convolution's groups, with the blob's first axis as the rows."""
    rows, groups = (parameter.blob.shape or (1,))[0], getattr(parameter.owner, "groups", 1)
    return groups, rows // groups, parameter.blob.count // (rows or 1)
