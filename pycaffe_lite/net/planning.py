"""Inference through a compiled plan.

A plan merges layers and lets their tops share memory, so it leaves most blobs unwritten. It keeps
its inputs and weights, and computes such a blob when someone first touches it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from weakref import WeakKeyDictionary

import numpy as np

from pycaffe_lite import backends
from pycaffe_lite.backends.operations import Request, Tensor
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.threads import get_num_threads
from pycaffe_lite.core import Array, Layer, Role
from pycaffe_lite.core.storage import Buffer, Storage
from pycaffe_lite.graph import Graph, Op, Value
from pycaffe_lite.net.node import Node
from pycaffe_lite.net.tracing import Prepared, Trace, can_plan
from pycaffe_lite.schema import messages as pb

_SPANS_KEPT = 8
_TOUCHES_SERVED_SINGLY = 2
"""After that many, someone is probably looking at every blob."""
_LARGEST_ORDINARY_INPUT = 1024
"""A larger value, such as one that stands for "no data", must not leak out of its windows."""


class _Shared:
    """The memory and the packed weights that a net's plans have in common."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.workspace: dict[str, Array] = {}
        self._prepared: dict[Layer, Prepared] = {}

    @cached_property
    def summing_directly(self) -> set[Op]:
        return _whose_rounding_shows(self.graph)

    def prepared(self, node: Node) -> Prepared:
        layer = node.layer
        if not (layer in self._prepared and self._prepared[layer].matches(layer)):
            node.check_values()
            self._prepared[layer] = Prepared(layer)
        return self._prepared[layer]


class Plans:
    """A net's plans, for the spans of layers that it has lately run."""

    def __init__(self, graph: Graph) -> None:
        self._shared = _Shared(graph)
        self._by_span: dict[tuple[Node, ...], list[Node | PlannedStretch]] = {}
        self.suit_net = all(op.layer.phase == pb.TEST and not op.needs_backward for op in graph.ops)
        """Backward would need the values that plans leave out."""

    def __reduce__(self) -> tuple[type, tuple[Graph]]:
        """A copy of a net has other memory, and so starts afresh."""
        return Plans, (self._shared.graph,)

    def apply_to(self, span: Sequence[Node]) -> bool:
        """A lone layer has nothing to merge with, and whoever runs one will look at its tops."""
        return self.suit_net and len(span) > 1 and backends.current().compiles_passes

    def steps(self, span: Sequence[Node]) -> "Sequence[Node | PlannedStretch]":
        if (steps := self._by_span.pop(ends := (*span[:1], *span[-1:]), None)) is None:
            steps = []
            for is_planned, group in groupby(span, can_plan):
                nodes = list(group)
                steps += [PlannedStretch(nodes, self._shared)] if is_planned else nodes
        self._by_span[ends] = steps
        if len(self._by_span) > _SPANS_KEPT:
            del self._by_span[next(iter(self._by_span))]
        return steps


class _Debt:
    """The blobs that a pass has left unwritten, and all that it takes to compute them."""

    def __init__(self, ops: Backend, request: Request, owed: dict[Storage, Tensor]) -> None:
        self.touches = 0
        self._ops, self._request = ops, request
        self._owed = WeakKeyDictionary(owed)  # A cycle would keep a deleted net's memory.

    def __call__(self, touched: Storage) -> None:
        self.touches += 1
        owed = [storage for storage in self._owed if storage.owed_by is self]
        due = owed if self.touches > _TOUCHES_SERVED_SINGLY else [touched]
        outputs = [(self._owed[storage], storage.receive) for storage in due]
        with backends.using(self._ops), np.errstate(all="ignore"):
            self._ops.run_plan(replace(self._request, outputs=outputs, workspace={}))


class PlannedStretch:
    """Neighbouring nodes that `can_plan`."""

    def __init__(self, nodes: Sequence[Node], shared: _Shared) -> None:
        self._nodes, self._shared = nodes, shared
        self._buffers = list({blob.values: 0 for n in nodes for blob in (*n.bottom, *n.top)})
        self._params = [node.layer.blobs for node in nodes if node.layer.blobs]
        self._needed_later = _needed_later(nodes, shared.graph)
        self._looked_at: set[Storage] = set()
        self._state: object = None
        self._calls: Sequence[Callable[[], object]] = ()
        self._held: list[Prepared] = []
        self._owed: list[Storage] = []
        self._debt: _Debt | None = None
        self._inputs: list[tuple[Buffer, Array]] = []
        self._has_outliers = False

    def forward(self) -> float:
        is_current = self._state == self._present_state() and not self._was_touched()
        is_current = is_current and all(prepared.held_are_unchanged() for prepared in self._held)
        if is_current and self._fetch_inputs() == self._has_outliers:
            for call in self._calls:
                call()
        elif self._computes_its_weights():
            self._state, self._owed = None, []
            for node in self._nodes:
                node.forward()
        else:
            self._compile()
        for storage in self._owed:
            storage.owed_by = self._debt
        return 0.0

    def _present_state(self) -> object:
        weights = [(b.values.storage.edition, b.values.shape) for own in self._params for b in own]
        return get_num_threads(), [buffer.shape for buffer in self._buffers], weights

    def _was_touched(self) -> bool:
        return bool(self._debt and self._debt.touches) or any(x.pinned for x in self._owed)

    def _computes_its_weights(self) -> bool:
        """A script may have made a blob the weights of a later layer."""
        tops = {blob.values.storage for node in self._nodes for blob in node.top}
        return any(blob.values.storage in tops for own in self._params for blob in own)

    def _fetch_inputs(self) -> bool:
        """Returns whether a picture among them has outliers. NaN is one."""
        has_outliers = False
        for buffer, kept in self._inputs:
            kept[...] = buffer.read_any()
            if kept.ndim == 4 and kept.size:
                has_outliers |= not max(kept.max(), -kept.min()) <= _LARGEST_ORDINARY_INPUT
        return has_outliers

    def _compile(self) -> None:
        self._state, self._calls, self._held, trace = None, (), [], Trace()
        for node in self._nodes:
            node.reshape()
            prepared = self._shared.prepared(node)
            trace.add(node, prepared, node.op in self._shared.summing_directly)
            self._held += [prepared] if prepared.held else []
        if self._debt and self._debt.touches:
            self._looked_at.update(x for x in self._owed if x.owed_by is None)

        inputs = {x: np.empty_like(buffer.read_any()) for buffer, x in trace.inputs.values()}
        self._inputs = [(buffer, inputs[x]) for buffer, x in trace.inputs.values()]
        self._has_outliers = self._fetch_inputs()
        for instruction in trace.instructions:
            instruction.sums_directly |= self._has_outliers
        needed = {trace.written[x] for x in self._needed_later if x in trace.written}
        outputs, owed, shown = [], {}, {*self._needed_later, *self._looked_at, *trace.inputs}
        for storage, tensor in trace.written.items():
            if storage.pinned or storage in shown:
                outputs.append((tensor, storage.receive))
            else:
                owed[storage] = tensor
        ops = backends.current()
        request = Request(trace.instructions, inputs, outputs, needed, self._shared.workspace)
        self._calls = ops.run_plan(request)
        self._debt = _Debt(ops, replace(request, outputs=(), workspace={}), owed)
        self._owed, self._state = list(owed), self._present_state()


def _whose_rounding_shows(graph: Graph) -> set[Op]:
    """The layers from which single positions reach one that `SHOWS_ROUNDING`."""
    found: set[Op] = set()
    shown: set[Value] = set()
    for op in reversed(graph.ops):
        is_dense = op.is_a(Role.MIXES_CHANNELS) and not op.layer.window
        mixes_positions = is_dense or op.is_a(Role.POOLS_GLOBALLY)
        if op.is_a(Role.SHOWS_ROUNDING) or not (mixes_positions or shown.isdisjoint(op.tops)):
            found.add(op)
            shown.update(op.bottoms)
    return found


def _needed_later(nodes: Sequence[Node], graph: Graph) -> set[Storage]:
    """Where the values lie that are the net's outputs, or that later layers read."""
    inside, needed = {node.op for node in nodes if node.top}, set()
    for node in nodes:
        for value, blob in zip(node.op.tops, node.top, strict=True):
            readers = [op for op, _ in graph.readers[value]]
            if not (readers and inside.issuperset(readers)):
                needed.add(blob.values.storage)
    return needed
