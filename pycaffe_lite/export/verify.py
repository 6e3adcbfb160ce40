"""Runs an export in ONNX Runtime beside the net that it came from."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate, groupby
from typing import Any

import numpy as np
import onnxruntime

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.threads import get_num_threads
from pycaffe_lite.core.storage import Storage
from pycaffe_lite.errors import ExportError, NetError
from pycaffe_lite.export.axes import Shapes, reshaped
from pycaffe_lite.export.model import Model, to_model
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.preprocessing import Preprocessing
from pycaffe_lite.export.registry import VARYING, as_lowered, kind_of
from pycaffe_lite.export.sampling import DRAWS, Draw, sample_bottoms, sample_inputs
from pycaffe_lite.export.translation import Checkpoint, Translation, lower
from pycaffe_lite.net import Net
from pycaffe_lite.net.comparing import TOLERANCE, largest_difference
from pycaffe_lite.net.node import Node

_VALUES_AT_ONCE = 150_000_000
_FATAL_ONLY = 4  # Errors arrive as exceptions.


def open_session(model: bytes | str, *, optimize: bool = True) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.enable_cpu_mem_arena = False  # It would keep the memory of every size that has run.
    options.intra_op_num_threads = get_num_threads()
    # Its idle threads would compete with those of the net beside it.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class _InconclusiveError(ExportError):
    """These inputs show neither that the export is right nor that it is wrong. Others may."""


@contextmanager
def _in_runtime() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's exceptions have no base of their own.
        raise _InconclusiveError(f"ONNX Runtime cannot run the export: {error}") from error


@dataclass
class _Tally:
    """The largest difference and value in one tensor, and its element count, over all trials."""

    difference: float = 0
    largest: float = 0
    count: int = 0

    def error(self, floor: float) -> float:
        return self.difference / max(self.largest, floor, float(np.finfo(np.float32).tiny))


_Tallies = Mapping[Checkpoint, _Tally]


@dataclass
class Check:
    """Compares every layer alone, and then the whole graph as runtimes optimize it.

    Wherever a tensor is compared, the net goes on with the graph's values. So an error shows at
    its own layer, a saturated Softmax hides none, and a near tie in an ArgMax is not one.
    """

    net: Net
    model: Model
    translation: Translation
    preprocessing: Mapping[str, Preprocessing]
    trials: Sequence[Shapes]
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def run(self) -> float:
        """Returns the worst relative error."""
        reasons = []
        for draw in DRAWS[::-1] if self.preprocessing else DRAWS:
            try:
                return self._run_on(draw)
            except _InconclusiveError as reason:
                reasons.append(str(reason))
        raise ExportError(reasons[0])

    def _run_on(self, draw: Draw) -> float:
        feeds = []
        for shapes in self.trials:
            reshaped(self.net, shapes)
            feeds.append(feed := sample_inputs(self.net, shapes, draw, self.random))
            feed.update({name: x.as_taken(feed[name]) for name, x in self.preprocessing.items()})
        every = [point for point in self.translation.checkpoints if point.value in self.model.names]
        varying = [point for point in every if kind_of(point.node.layer) in VARYING]
        outputs = {self.translation.blobs[name]: name for name in self.model.outputs}

        tallies = {point: _Tally() for point in every}
        try:
            self._compare(tallies, feeds, optimize=False)
        finally:  # A layer that differs is the cause of whatever else went wrong after it.
            worst = _worst(tallies, ExportError)
        _refuse_nothing(tallies, outputs, varying)
        for node in dict.fromkeys(point.node for point in varying):
            worst = max(worst, self._compare_listing(node))
        ends = self.translation.graph.watched.union(outputs, *(point.bottoms for point in varying))
        tallies = {point: _Tally() for point in every if point.value in ends}
        self._compare(tallies, feeds[:1], optimize=True)
        return max(worst, _worst(tallies, _InconclusiveError))

    def _compare(
        self, tallies: _Tallies, feeds: Sequence[dict[str, Array]], *, optimize: bool
    ) -> None:
        at_node = defaultdict(list)
        for point in tallies:
            at_node[point.node].append(point)
        portions = _portions([point for node in self.net.nodes for point in at_node[node]])
        sessions: dict[int, Any] = {}

        def graph_values(feed: dict[str, Array]) -> Iterator[Array]:
            for index, values in enumerate(portions):
                with _in_runtime():
                    if index not in sessions:
                        sessions.clear()
                        sessions[index] = open_session(
                            self.model.showing(values), optimize=optimize
                        )
                    names = list(dict.fromkeys(self.model.names[value] for value in values))
                    found = dict(zip(names, sessions[index].run(names, feed), strict=True))
                yield from (found[self.model.names[value]] for value in values)
                del found

        for feed in feeds:
            found = graph_values(feed)
            for node in self._forward(feed):
                for point in at_node[node]:
                    _add(tallies[point], node, point.top, next(found))
                if any(tallies[point].difference == np.inf for point in at_node[node]):
                    return  # The net cannot go on with the graph's values.

    def _forward(self, feed: Mapping[str, Array]) -> Iterator[Node]:
        for name, values in feed.items():
            steps, blob = self.preprocessing.get(name), self.net.blobs[name]
            values = steps.apply(values) if steps else values
            blob.reshape(*values.shape)
            blob.values.assign(values)
        last_uses = _last_uses(self.net.nodes)
        for index, node in enumerate(self.net.nodes):
            if node.layer.state:  # A graph keeps no state between runs.
                node.reshape()
                node.layer.state.values.write().fill(0)
            try:
                self.net.run_forward(index, index)
            except NetError as error:
                raise _InconclusiveError(f"the net cannot run on random input: {error}") from None
            yield node
            for storage in (blob.values.storage for blob in node.bottom):
                if last_uses.get(storage) is node:
                    storage.release()

    def _compare_listing(self, node: Node) -> float:
        """Runs a layer such as a detector alone, on made-up bottoms: in noise it finds nothing."""
        arrays = {i: blob.values.read_on_host().copy() for i, blob in enumerate(node.bottom)}
        arrays.update(sample_bottoms(node, self.random))
        graph, bottoms = OnnxGraph(), [Tensor(f"bottom{i}", x.shape) for i, x in arrays.items()]
        inputs = {x.hint: (x, x.shape) for x in bottoms}
        outputs = {f"top{i}": (y, None) for i, y in enumerate(lower(graph, node, bottoms))}
        with _in_runtime():
            session = open_session(to_model(graph, "", inputs, outputs, {}, {}).content)
            results = session.run(None, dict(zip(inputs, arrays.values(), strict=True)))
        for blob, values in zip(node.bottom, arrays.values(), strict=True):
            blob.values.assign(values)
        node.forward()
        tally = _Tally()
        for index, found in enumerate(results):
            _add(tally, node, index, found)
        if not tally.count:
            raise _InconclusiveError(f"{node.layer} lists nothing, so there is nothing to compare")
        return _worst({Checkpoint(Tensor(""), node, 0, [node.layer], []): tally}, ExportError)


def _last_uses(nodes: Sequence[Node]) -> dict[Storage, Node]:
    """Without a source's tops, which it may fill only once, and what `_compare_listing` reads."""
    last = {blob.values.storage: node for node in nodes for blob in (*node.bottom, *node.top)}
    for node in nodes:
        if not node.bottom or kind_of(node.layer) in VARYING:
            for blob in node.bottom or node.top:
                last.pop(blob.values.storage, None)
    return last


def _portions(points: Sequence[Checkpoint]) -> list[list[Tensor]]:
    """The points' values, in runs that take a bounded amount of memory."""
    ends = accumulate(point.node.top[point.top].count for point in points)
    runs = groupby(zip(ends, points, strict=True), lambda pair: pair[0] // _VALUES_AT_ONCE)
    return [[point.value for _, point in run] for _, run in runs]


def _add(tally: _Tally, node: Node, index: int, found: Array) -> None:
    """Compares a top with the graph's, and then gives it the graph's values."""
    layer, top = node.layer, node.top[index]
    expected = top.values.read_on_host()
    largest = float(np.abs(expected).max(initial=0))
    if not np.isfinite(largest):
        raise _InconclusiveError(f"on random input, {layer} gives values that are not finite")
    if varying := VARYING.get(kind_of(layer)):
        if (difference := varying.compare(as_lowered(layer), found, expected)) is None:
            return
        largest = 1  # That difference is relative already.
    else:
        difference = largest_difference(found, expected)
    tally.difference = max(tally.difference, difference if np.isfinite(difference) else np.inf)
    tally.largest, tally.count = max(tally.largest, largest), tally.count + expected.size
    top.reshape(*found.shape)
    top.values.assign(found)


def _worst(tallies: _Tallies, mismatch: type[ExportError]) -> float:
    errors = {point: tally.error(point.value.error_floor) for point, tally in tallies.items()}
    for point, error in errors.items():
        if error > TOLERANCE:
            layers = " folded with ".join(map(str, point.layers))
            raise mismatch(f"the export differs from the net by {error:.2g}, starting at {layers}")
    return max(errors.values())


def _refuse_nothing(
    tallies: _Tallies, outputs: Mapping[Tensor, str], listed: list[Checkpoint]
) -> None:
    """Zeros prove nothing, unless the output's own layer made them from values that were not 0."""
    alive = {point.value for point, tally in tallies.items() if tally.largest}
    for point, tally in tallies.items():
        worked = tally.count and alive.intersection([point.value, *point.bottoms])
        if point.value in outputs and point not in listed and not worked:
            raise _InconclusiveError(
                f"on random input, '{outputs[point.value]}' is empty or all 0, so there is "
                "nothing to compare; check the net's weights"
            )
