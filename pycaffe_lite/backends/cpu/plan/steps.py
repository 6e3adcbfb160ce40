"""Merges instructions into the steps that one kernel can run, and drops those that nobody needs.

Asking for one more output never changes another's bits: a value that lies inside a merged step
gets a shorter step of its own, with the same arithmetic.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.operations import (
    Add,
    Affine,
    Convolve,
    Instruction,
    Multiply,
    Rectify,
    Request,
    Tensor,
)


@dataclass(eq=False)
class Chain:
    """y = rectify(affine(x) + residual). x is the source or, with a product, its product."""

    source: Tensor
    output: Tensor
    product: Instruction | None = None
    scale: Array = 1
    shift: Array = 0
    residual: Tensor | None = None
    slope: Array | None = None

    @property
    def inputs(self) -> Sequence[Tensor]:
        return [self.source, self.residual] if self.residual else [self.source]

    @property
    def outputs(self) -> Sequence[Tensor]:
        return [self.output]


Step = Chain | Instruction


def steps_for(request: Request) -> list[Step]:
    wanted = {tensor for tensor, _ in request.outputs}
    readers = count_readers(request.instructions, request.needed_later)
    chains: dict[Tensor, Chain] = {}
    steps: list[Step] = []
    for instruction in request.instructions:
        extendable = [chains[x] for x in instruction.inputs if x in chains and readers[x] == 1]
        if chain := _as_chain(instruction, extendable):
            chains[chain.output] = chain
        steps.append(chain or instruction)
    return _with_products(_needed(steps, wanted), wanted)


def count_readers(steps: Sequence[Step], others: Collection[Tensor]) -> Counter[Tensor]:
    return Counter([*others, *(x for step in steps for x in step.inputs)])


def _as_chain(instruction: Instruction, extendable: Sequence[Chain]) -> Chain | None:
    operation = instruction.operation
    if not isinstance(operation, Affine | Add | Rectify):
        return None
    (x, *others), (y,) = instruction.inputs, instruction.outputs
    is_last = isinstance(operation, Rectify)
    fitting = [c for c in extendable if c.slope is None and (is_last or not c.residual)]
    chain = fitting[-1] if fitting else Chain(x, x)  # So far, that does nothing to x.
    match operation:
        case Affine(scale, shift):
            return replace(
                chain, output=y, scale=chain.scale * scale, shift=chain.shift * scale + shift
            )
        case Add():
            return replace(chain, output=y, residual=others[0] if chain.output is x else x)
        case Rectify(slope):
            return replace(chain, output=y, slope=slope)


def _needed(steps: Sequence[Step], wanted: set[Tensor]) -> list[Step]:
    needed, kept = set(wanted), []
    for step in reversed(steps):
        if not needed.isdisjoint(step.outputs):
            needed.update(step.inputs)
            kept.append(step)
    return kept[::-1]


def _with_products(steps: Sequence[Step], wanted: set[Tensor]) -> list[Step]:
    """Makes each product the head of a chain: of its reader's, if it has just one."""
    readers = count_readers(steps, wanted)
    merged: dict[Tensor, Step] = {}  # By first output, in the order of running.
    for step in steps:
        if isinstance(step, Instruction) and isinstance(step.operation, Convolve | Multiply):
            step = Chain(step.inputs[0], step.outputs[0], product=step)
        elif isinstance(step, Chain) and readers[step.source] == 1:
            head = merged.get(step.source)
            if isinstance(head, Chain) and head.product and head.product.outputs[0] is step.source:
                del merged[step.source]
                step = replace(step, source=head.source, product=head.product)
        merged[step.outputs[0]] = step
    return list(merged.values())
