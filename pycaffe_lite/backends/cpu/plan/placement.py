"""Gives tensors memory. One takes over another's once that has had its last reader."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod

from pycaffe_lite.backends.arrays import Array, channels_last_view
from pycaffe_lite.backends.cpu.plan.steps import Chain, Step, count_readers
from pycaffe_lite.backends.cpu.workspace import scratch
from pycaffe_lite.backends.operations import Instruction, Join, Reshape, Tensor


def place(steps: Sequence[Step], wanted: set[Tensor]) -> dict[Tensor, Array]:
    """An array for each output of the steps."""
    parts = _written_into_joins(steps, wanted)
    slots, sizes = _slots(steps, {part: whole for part, (whole, _) in parts.items()})
    memory = [scratch(f"slot {slot}", size) for slot, size in enumerate(sizes)]
    arrays = {}
    for step in steps:
        for y in (y for y in step.outputs if y in slots):
            own = memory[slots[y]][: prod(y.shape)]
            arrays[y] = (
                channels_last_view(own, y.shape)
                if _wants_channels_last(step, y)
                else own.reshape(y.shape)
            )
    for part, (whole, start) in parts.items():
        arrays[part] = arrays[whole][:, start : start + part.shape[1]]
    return arrays


def _wants_channels_last(step: Step, y: Tensor) -> bool:
    return len(y.shape) > 2 and (isinstance(step, Chain) or not isinstance(step.operation, Reshape))


def _written_into_joins(
    steps: Sequence[Step], wanted: set[Tensor]
) -> dict[Tensor, tuple[Tensor, int]]:
    """The parts that need no copying, each with its whole and its first channel there."""
    readers = count_readers(steps, wanted)
    # A residual must be laid out like the result.
    movable = {step.output for step in steps if isinstance(step, Chain) and not step.residual}
    parts = {}
    for step in steps:
        joins = (
            isinstance(step, Instruction)
            and isinstance(step.operation, Join)
            and step.operation.axis == 1
        )
        if joins and len(step.outputs[0].shape) > 2:
            starts = accumulate((x.shape[1] for x in step.inputs), initial=0)
            for x, start in zip(step.inputs, starts, strict=False):
                if x in movable and readers[x] == 1:
                    parts[x] = step.outputs[0], start
    return parts


def _slots(
    steps: Sequence[Step], wholes: dict[Tensor, Tensor]
) -> tuple[dict[Tensor, int], list[int]]:
    """Each tensor's slot, and each slot's size."""
    last_use = {x: step for step in steps for x in (*step.inputs, *step.outputs)}
    slots: dict[Tensor, int] = {}
    sizes: list[int] = []
    free: list[int] = []
    for step in steps:
        for y in (wholes.get(y, y) for y in step.outputs):
            if y in slots:
                continue
            if not free:
                free.append(len(sizes))
                sizes.append(0)
            size = prod(y.shape)
            # The smallest that fits, or else the largest.
            slots[y] = slot = min(free, key=lambda i: (sizes[i] < size, abs(sizes[i] - size)))
            free.remove(slot)
            sizes[slot] = max(sizes[slot], size)
        used = dict.fromkeys((*step.inputs, *step.outputs))
        free += [slots[x] for x in used if x in slots and last_use[x] is step]
    return slots, sizes
