"""Turns nodes into a plan's instructions."""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite.backends import operations
from pycaffe_lite.backends.operations import Instruction, Operation, Tensor
from pycaffe_lite.core import Array, Blob, Layer, Role
from pycaffe_lite.core.storage import Buffer, Storage
from pycaffe_lite.net.node import Node
from pycaffe_lite.net.standalone import Standalone


def can_plan(node: Node) -> bool:
    """Whether its tops follow from its bottoms and weights alone, so that it can be run again."""
    layer = node.layer
    is_pure = not (layer.needs_host or layer.state or node.op.is_a(Role.SCORER | Role.SOURCE))
    has_weighted_top = any(y.loss_weight for y in node.op.tops)
    waits_for_values = layer.checks_bottoms or layer.reshape_reads_values
    may_learn = bool(layer.statistics) and not _own_operations(layer)
    return is_pure and not (has_weighted_top or waits_for_values or may_learn)


def _own_operations(layer: Layer) -> Sequence[Operation]:
    return layer.operations() if layer.declares("operations") else ()


class Prepared:
    """What plans derive from a layer's weights. It is dropped when those change."""

    def __init__(self, layer: Layer) -> None:
        self.packed: dict[object, Array] = {}
        self.standalone: Standalone | None = None
        storages = [blob.values.storage for blob in layer.blobs]
        self._editions = [storage.edition for storage in storages]
        # Python can write to an array that it holds without anyone being told.
        self.held = [(x, x.bits().copy()) for x in storages if x.is_held]

    def matches(self, layer: Layer) -> bool:
        editions = [blob.values.storage.edition for blob in layer.blobs]
        return editions == self._editions and self.held_are_unchanged()

    def held_are_unchanged(self) -> bool:
        """Those that Python has let go of are compared one last time."""
        still_held = [(storage, bits) for storage, bits in self.held if storage.is_held]
        if not all(np.array_equal(storage.bits(), bits) for storage, bits in self.held):
            return False
        self.held = still_held
        return True


class Trace:
    """Follows values by their storage, which views and layers in place share."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.inputs: dict[Storage, tuple[Buffer, Tensor]] = {}
        """What was read before anything had been written to it."""
        self.written: dict[Storage, Tensor] = {}

    def add(self, node: Node, prepared: Prepared, sums_directly: bool) -> None:
        layer = node.layer
        bottom = [node.top[i] if i in node.hidden else x for i, x in enumerate(node.bottom)]
        xs, ys = list(map(self._read, bottom)), [Tensor(blob.shape) for blob in node.top]
        suits_kernels = all(blob.count and len(blob.shape) > 1 for blob in bottom)
        steps = _own_operations(layer) if suits_kernels else ()
        if steps and isinstance(steps[0], operations.Reshape):
            for blob in node.top:
                if blob.values.storage is not bottom[0].values.storage:
                    self.written[blob.values.storage] = self._reshaped(xs[0], blob)
            return
        if not steps:
            prepared.standalone = prepared.standalone or Standalone(layer)
            steps = [operations.Call(prepared.standalone)]
        for count, operation in enumerate(steps, 1):
            results = ys if count == len(steps) else [Tensor(ys[0].shape)]
            self.instructions.append(
                Instruction(operation, xs, results, prepared.packed, sums_directly)
            )
            xs = results
        for blob, y in zip(node.top, ys, strict=True):
            if blob.values.storage not in (x.values.storage for x in bottom) or node.op.in_place:
                self.written[blob.values.storage] = y

    def _read(self, blob: Blob) -> Tensor:
        storage = blob.values.storage
        if not (x := self.written.get(storage)):
            _, x = self.inputs.setdefault(storage, (blob.values, Tensor(blob.shape)))
        return self._reshaped(x, blob)

    def _reshaped(self, x: Tensor, like: Blob) -> Tensor:
        if x.shape == like.shape:
            return x
        self.instructions.append(Instruction(operations.Reshape(), [x], [y := Tensor(like.shape)]))
        return y
