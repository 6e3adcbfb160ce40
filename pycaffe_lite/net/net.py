"""The Net."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial, partialmethod
from os import PathLike, fsdecode
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pycaffe_lite.core import Blob, Role
from pycaffe_lite.dialects import settle
from pycaffe_lite.errors import NetError, locating, suggestion
from pycaffe_lite.files import AnyPath, StrPath
from pycaffe_lite.graph import Graph, Value
from pycaffe_lite.graph.gradients import plan_gradients
from pycaffe_lite.graph.phases import in_phase
from pycaffe_lite.graph.splits import with_splits
from pycaffe_lite.net import memory
from pycaffe_lite.net.batches import Arrays, Collector, batches
from pycaffe_lite.net.display import layer_table
from pycaffe_lite.net.exclusion import OneThread
from pycaffe_lite.net.execution import Callback, Execution
from pycaffe_lite.net.node import Node
from pycaffe_lite.net.parameters import collect_parameters
from pycaffe_lite.net.weights import (
    LoadingGaps,
    LoadReport,
    load_weights,
    save_hdf5_weights,
    save_weights,
    share_weights,
)
from pycaffe_lite.net.wiring import collecting_seldom, connect
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.fields import Definition, as_message
from pycaffe_lite.schema.text import read_net
from pycaffe_lite.schema.upgrade import upgrade_net


class Net:
    """Layers and the blobs between them, built from a prototxt, a NetParameter or a NetSpec.

    Call it as `Net(file, phase, weights=...)` or as `Net(file, weights, phase)`. `fork` settles the
    layer types that forks of Caffe use differently.
    """

    def __init__(
        self,
        network_file: AnyPath | Definition,
        phase: int | AnyPath,
        level: int | None = None,
        stages: Iterable[str] | None = None,
        weights: AnyPath | None = None,
        *,
        fork: str | None = None,
    ) -> None:
        if isinstance(phase, str | bytes | PathLike):
            weights, phase, level = phase, -1 if level is None else level, None
        if phase not in (pb.TRAIN, pb.TEST):
            raise NetError("a Net needs a phase: TRAIN or TEST")
        if isinstance(given := as_message(network_file), pb.NetParameter):
            upgrade_net(spec := pb.copy_of(given), "the net")
            path = None
        else:
            spec = read_net(path := Path(fsdecode(given)))
        spec.state.MergeFrom(pb.NetState(phase=phase, level=level, stage=stages))
        settle(spec, fork, [] if weights is None else [fsdecode(weights)])
        self._build(spec, path)
        if weights is not None:
            self.copy_from(weights)

    @classmethod
    def from_spec(
        cls,
        spec: pb.NetParameter,
        defined_in: Path | None = None,
        fork: str | None = None,
        weights: Sequence[StrPath] = (),
    ) -> Self:
        """Builds a parsed net in the phase of its `state`. Paths may be relative to `defined_in`.

        `weights` are not loaded. They only help to tell which fork's layers are meant.
        """
        settle(spec, fork, weights)
        (net := cls.__new__(cls))._build(spec, defined_in)
        return net

    @classmethod
    def from_graph(cls, graph: Graph, name: str = "") -> Self:
        spec = pb.NetParameter(name=name, layer=[op.spec for op in graph.ops])
        for layer in spec.layer:  # The graph holds only the layers of its phase.
            del layer.include[:], layer.exclude[:]
        (net := cls.__new__(cls))._build(spec, graph.defined_in)
        return net

    @collecting_seldom()
    def _build(self, spec: pb.NetParameter, defined_in: Path | None) -> None:
        self.spec, self.defined_in = spec, defined_in
        self.name: str = spec.name
        self.phase: int = spec.state.phase
        with locating(defined_in):
            self.graph = graph = with_splits(in_phase(spec, defined_in))
            if not graph.ops:
                raise NetError(f"the net has no layers in phase {pb.PHASE_NAMES[self.phase]}")
            graph.refuse_faults()
            self.nodes, self.blobs = connect(graph)
            self.core_layers = layers = [op.layer for op in graph.ops]
            self.parameters = collect_parameters(layers)
            plan_gradients(graph, spec.force_backward)
            graph.refuse_faults()
        self._execution = Execution(graph, self.nodes, self.blobs, self.parameters)
        self.debug_info, self.debug_listeners = spec.debug_info, self._execution.debug_listeners
        self.one_thread = OneThread()
        """Held, through `with`, by whatever runs the net."""
        self._fits_in_memory = False

        self.layers = [layer.public for layer in layers]
        """`core_layers`, but with the user's own object in place of each Python layer."""
        self.layer_dict = OrderedDict((layer.name, layer.public) for layer in layers)
        self.params = OrderedDict((layer.name, layer.blobs) for layer in layers if layer.blobs)
        self.loading_gaps = LoadingGaps(layers)
        self.inputs = [y.name for op in graph.having(Role.INPUT) for y in op.tops]
        self.outputs = graph.outputs
        self.bottom_names = OrderedDict((op.layer.name, _names(op.bottoms)) for op in graph.ops)
        self.top_names = OrderedDict((op.layer.name, _names(op.tops)) for op in graph.ops)
        tops = (y for op in graph.ops for y in op.tops)
        self.blob_loss_weights = OrderedDict((y.name, y.loss_weight) for y in tops)

    def run_forward(self, first: int = 0, last: int | None = None) -> float:
        """Runs layers by position, and returns their loss."""
        with self.one_thread:
            span = self._between(first, last)
            if not self._fits_in_memory and len(span) == len(self.nodes):
                self.require_memory(backward=False)
            return self._execution.forward(span, self.debug_info)

    def run_backward(self, first: int = 0, last: int | None = None) -> None:
        with self.one_thread:
            self._execution.backward(self._between(first, last), self.debug_info)

    def reshape(self) -> None:
        """Carries a change in the inputs' shapes through the net. `forward` does so too."""
        with self.one_thread:
            for node in self.nodes:
                node.reshape()

    def clear_param_diffs(self) -> None:
        with self.one_thread:
            self._execution.clear_param_diffs()

    def require_memory(self, *, backward: bool) -> None:
        """Building does not call this: a script may shrink the inputs, or want only weights."""
        what = "a forward and backward pass" if backward else "a forward pass"
        uses = partial(memory.passes, self.nodes, backward=backward)
        if self._execution.is_planned(self.nodes) and not backward:
            uses = partial(memory.planned_pass, self.nodes)
        try:
            memory.require(what, uses())
        except NetError:  # The inputs may have shrunk since the other blobs were shaped.
            self.reshape()
            memory.require(what, uses())
        self._fits_in_memory = True

    def forward(
        self,
        blobs: Iterable[str] | None = None,
        start: str | None = None,
        end: str | None = None,
        **inputs: ArrayLike,
    ) -> Arrays:
        """Runs the layers from `start` to `end`, both included, after setting all inputs or none.

        Returns live views of the outputs (or of `end`'s tops), and of the extra `blobs`.
        """
        first, last = self._position(start, 0), self._position(end, len(self.nodes) - 1)
        ends = self.outputs if end is None else self.top_names[end]
        wanted = self.blobs_named([*ends, *(blobs or ())])
        with self.one_thread:
            for blob, values in self._checked(inputs, self.inputs, "input"):
                blob.data[...] = values
            self.run_forward(first, last)
            return {name: blob.data for name, blob in wanted.items()}

    def backward(
        self,
        diffs: Iterable[str] | None = None,
        start: str | None = None,
        end: str | None = None,
        **outputs: ArrayLike,
    ) -> Arrays:
        """Runs back from `start` to `end`, after setting the gradients of all outputs or none.

        Returns live views of the inputs' gradients (or `end`'s bottoms'), and of the extra `diffs`.
        """
        last, first = self._position(start, len(self.nodes) - 1), self._position(end, 0)
        ends = self.inputs if end is None else self.bottom_names[end]
        wanted = self.blobs_named([*ends, *(diffs or ())])
        with self.one_thread:
            for blob, values in self._checked(outputs, self.outputs, "output"):
                blob.diff[...] = values
            self.run_backward(first, last)
            return {name: blob.diff for name, blob in wanted.items()}

    def forward_all(self, blobs: Iterable[str] | None = None, **inputs: ArrayLike) -> Arrays:
        """`forward` on any number of items, a batch at a time. Returns copies."""
        blobs, results = list(blobs or ()), Collector()
        with self.one_thread:
            for batch in batches(inputs, self.blobs_named(list(inputs))):
                results.add(self.forward(blobs, None, None, **batch.arrays), batch)
        return results.joined()

    def forward_backward_all(
        self,
        blobs: Iterable[str] | None = None,
        diffs: Iterable[str] | None = None,
        **arrays: ArrayLike,
    ) -> tuple[Arrays, Arrays]:
        """`forward_all` with a `backward` for each batch. An output's array is its gradient."""
        blobs, diffs = list(blobs or ()), list(diffs or ())
        values, gradients = Collector(), Collector()
        with self.one_thread:
            for batch in batches(arrays, self.blobs_named(list(arrays))):
                inputs = {name: x for name, x in batch.arrays.items() if name in self.inputs}
                outputs = {name: x for name, x in batch.arrays.items() if name not in inputs}
                results = self.forward(blobs, None, None, **inputs)
                gradients.add(self.backward(diffs, None, None, **outputs), batch)
                values.add(results, batch)
        return values.joined(), gradients.joined()

    def set_input_arrays(self, data: ArrayLike, labels: ArrayLike) -> None:
        """Gives the first MemoryData layer its items."""
        if not (takers := self.graph.having(Role.TAKES_ARRAYS)):
            raise NetError("set_input_arrays needs a net with a MemoryData layer")
        takers[0].layer.public.set_arrays(data, labels)

    def _add_callback(self, moment: str, callback: Callback) -> None:
        self._execution.callbacks.append((moment, callback))

    before_forward = partialmethod(_add_callback, "before_forward")
    after_forward = partialmethod(_add_callback, "after_forward")
    before_backward = partialmethod(_add_callback, "before_backward")
    after_backward = partialmethod(_add_callback, "after_backward")

    def copy_from(
        self, *weights: AnyPath, complete: bool = False, skip_misfits: bool = False
    ) -> LoadReport:
        """Loads the layers whose names match. With `complete`, all with weights must.

        The files may be .caffemodel or HDF5, and later ones override earlier ones. With
        `skip_misfits`, a blob of another size is left as it is, and is no error.
        """
        paths = list(map(fsdecode, weights))
        report = load_weights(self.core_layers, paths, complete=complete, skip_misfits=skip_misfits)
        self.loading_gaps.note(report)
        return report

    load_hdf5 = copy_from

    def share_with(self, other: "Net") -> None:
        """Uses `other`'s weights from now on, in the layers whose names match."""
        share_weights(self.core_layers, other.core_layers)

    def save(self, path: AnyPath, *, diffs: bool = False) -> None:
        """Writes a .caffemodel."""
        save_weights(self.name, self.core_layers, fsdecode(path), diffs=diffs)

    def save_hdf5(self, path: AnyPath, *, diffs: bool = False) -> None:
        save_hdf5_weights(self.core_layers, fsdecode(path), diffs=diffs)

    # pycaffe's underscore names, by which scripts reach layers and blobs by position.
    _set_input_arrays = set_input_arrays
    _layer_names = property(lambda self: [layer.name for layer in self.core_layers])
    _blob_names = property(lambda self: list(self.blobs))
    _blobs = property(lambda self: list(self.blobs.values()))
    _blob_loss_weights = property(lambda self: [self.blob_loss_weights[x] for x in self.blobs])
    _inputs = property(lambda self: self._blob_ids(self.inputs))
    _outputs = property(lambda self: self._blob_ids(self.outputs))

    def _bottom_ids(self, layer: int) -> list[int]:
        return self._blob_ids(_names(self.graph.ops[layer].bottoms))

    def _top_ids(self, layer: int) -> list[int]:
        return self._blob_ids(_names(self.graph.ops[layer].tops))

    def _forward(self, start: int, end: int) -> float:
        return self.run_forward(start, end)

    def _backward(self, start: int, end: int) -> None:
        self.run_backward(end, start)

    def _blob_ids(self, names: Iterable[str]) -> list[int]:
        return list(map(self._blob_names.index, names))

    def _between(self, first: int, last: int | None) -> list[Node]:
        last = len(self.nodes) - 1 if last is None else last
        if first < 0 or not -1 <= last < len(self.nodes):
            raise NetError(f"layers are numbered 0 to {len(self.nodes) - 1}, not {first} to {last}")
        return self.nodes[first : last + 1]

    def _position(self, layer_name: str | None, default: int) -> int:
        if layer_name is None:
            return default
        if layer_name not in (names := self._layer_names):
            raise NetError(f"there is no layer '{layer_name}'{suggestion(layer_name, names)}")
        return int(names.index(layer_name))

    def blobs_named(self, names: Sequence[str]) -> dict[str, Blob]:
        for name in names:
            if name not in self.blobs:
                raise NetError(f"there is no blob '{name}'{suggestion(name, self.blobs)}")
        return {name: self.blobs[name] for name in names}

    def _checked(
        self, given: Mapping[str, ArrayLike], expected: list[str], kind: str
    ) -> list[tuple[Blob, NDArray[Any]]]:
        if given and set(given) != set(expected):
            raise NetError(f"give arrays for all the {kind}s {expected} or none, not {list(given)}")
        pairs = [(self.blobs[name], np.asarray(values)) for name, values in given.items()]
        for name, (blob, values) in zip(given, pairs, strict=True):
            # Broadcasting would hide a missing batch axis or a wrong number of channels.
            if (
                values.shape[:1] != blob.shape[:1]
                or values.squeeze().shape != blob.data.squeeze().shape
            ):
                raise NetError(
                    f"{kind} '{name}' has shape {blob.shape}, but its array has {values.shape}; "
                    "reshape the blob to change its size"
                )
        return [(blob, values.reshape(blob.shape)) for blob, values in pairs]

    def __repr__(self) -> str:
        phase = pb.PHASE_NAMES[self.phase]
        return f"<Net {self.name!r} {phase}: {len(self.layers)} layers, outputs {self.outputs}>"

    def _repr_html_(self) -> str:
        title = f"{self.name or 'Net'}, {pb.PHASE_NAMES[self.phase]}"
        return layer_table(title, self.nodes, sum(x.blob.count for x in self.parameters))


def _names(values: list[Value]) -> list[str]:
    return [value.name for value in values]
