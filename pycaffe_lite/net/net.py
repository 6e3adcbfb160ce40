"""The Net."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike, fsdecode
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pycaffe_lite.core.blob import Blob
from pycaffe_lite.dialects import settle
from pycaffe_lite.errors import NetError, locating, suggestion
from pycaffe_lite.files import AnyPath
from pycaffe_lite.layer_types.sources import MemoryData
from pycaffe_lite.net.batches import Arrays, Collector, batches
from pycaffe_lite.net.filtering import active_layers
from pycaffe_lite.net.gradients import plan_backward
from pycaffe_lite.net.parameters import collect_parameters
from pycaffe_lite.net.positions import Positions
from pycaffe_lite.net.splits import top_names, with_splits
from pycaffe_lite.net.weights import (
    LoadingGaps,
    LoadReport,
    load_weights,
    save_hdf5_weights,
    save_weights,
    share_weights,
)
from pycaffe_lite.net.wiring import connect, unread_tops
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net


class Net(Positions):
    """Layers and the blobs between them, built from a prototxt.

    Call it as `Net(file, phase, weights=...)` or as `Net(file, weights, phase)`.
    """

    def __init__(
        self,
        network_file: AnyPath,
        phase: int | AnyPath,
        level: int | None = None,
        stages: Iterable[str] | None = None,
        weights: AnyPath | None = None,
    ) -> None:
        if isinstance(phase, str | bytes | PathLike):
            weights, phase, level = phase, -1 if level is None else level, None
        if phase not in (pb.TRAIN, pb.TEST):
            raise NetError("a Net needs a phase: TRAIN or TEST")
        spec = read_net(path := Path(fsdecode(network_file)))
        spec.state.MergeFrom(pb.NetState(phase=phase, level=level, stage=stages))
        self._build(spec, path)
        if weights is not None:
            self.copy_from(weights)

    @classmethod
    def from_spec(cls, spec: pb.NetParameter, defined_in: Path | None = None) -> Self:
        """From an upgraded definition, in its own `state`. Paths may lie beside `defined_in`."""
        net = cls.__new__(cls)
        net._build(spec, defined_in)
        return net

    def _build(self, spec: pb.NetParameter, defined_in: Path | None) -> None:
        self.spec, self.defined_in = spec, defined_in
        self.name: str = spec.name
        self.phase: int = spec.state.phase
        with locating(defined_in):
            settle(spec)
            specs = with_splits(active_layers(spec))
            if not specs:
                raise NetError(f"the net has no layers in phase {pb.PHASE_NAMES[self.phase]}")
            nodes, blobs = connect(specs, defined_in)
            self.core_layers = layers = [node.layer for node in nodes]
            self.parameters = collect_parameters(layers)
            plan_backward(nodes, spec.force_backward)
        super().__init__(nodes, blobs, spec.debug_info)

        self.layers = [layer.public for layer in layers]
        """`core_layers`, but with the user's own object in place of each Python layer."""
        self.layer_dict = OrderedDict((layer.name, layer.public) for layer in layers)
        self.params = OrderedDict((layer.name, layer.blobs) for layer in layers if layer.blobs)
        self.loading_gaps = LoadingGaps(layers)
        self.inputs = [name for s in specs if s.type == "Input" for name in s.top]
        self.outputs = unread_tops(specs)
        self.bottom_names: dict[str, list[str]] = OrderedDict((s.name, s.bottom[:]) for s in specs)
        self.top_names: dict[str, list[str]] = OrderedDict((s.name, top_names(s)) for s in specs)
        self.blob_loss_weights = OrderedDict(
            pair
            for node in nodes
            for pair in zip(top_names(node.layer.spec), node.loss_weights, strict=True)
        )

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
        wanted = self._named(
            [*(self.outputs if end is None else self.top_names[end]), *(blobs or ())]
        )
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
        wanted = self._named(
            [*(self.inputs if end is None else self.bottom_names[end]), *(diffs or ())]
        )
        with self.one_thread:
            for blob, values in self._checked(outputs, self.outputs, "output"):
                blob.diff[...] = values
            self.run_backward(first, last)
            return {name: blob.diff for name, blob in wanted.items()}

    def forward_all(self, blobs: Iterable[str] | None = None, **inputs: ArrayLike) -> Arrays:
        """`forward` on any number of items, a batch at a time. Returns copies."""
        blobs, results = list(blobs or ()), Collector()
        with self.one_thread:
            for batch in batches(inputs, self._named(list(inputs))):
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
            for batch in batches(arrays, self._named(list(arrays))):
                inputs = {name: x for name, x in batch.arrays.items() if name in self.inputs}
                outputs = {name: x for name, x in batch.arrays.items() if name not in inputs}
                results = self.forward(blobs, None, None, **inputs)
                gradients.add(self.backward(diffs, None, None, **outputs), batch)
                values.add(results, batch)
        return values.joined(), gradients.joined()

    def set_input_arrays(self, data: ArrayLike, labels: ArrayLike) -> None:
        """Gives the first MemoryData layer its items."""
        layer = next((x for x in self.core_layers if isinstance(x, MemoryData)), None)
        if layer is None:
            raise NetError("set_input_arrays needs a net with a MemoryData layer")
        layer.set_arrays(data, labels)

    _set_input_arrays = set_input_arrays

    def copy_from(self, *weights: AnyPath, complete: bool = False) -> LoadReport:
        """Loads the layers whose names match. With `complete`, all with weights must.

        The files may be .caffemodel or HDF5, and later ones override earlier ones.
        """
        report = load_weights(self.core_layers, list(map(fsdecode, weights)), complete=complete)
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

    def _position(self, layer_name: str | None, default: int) -> int:
        if layer_name is None:
            return default
        if layer_name not in (names := self._layer_names):
            raise NetError(f"there is no layer '{layer_name}'{suggestion(layer_name, names)}")
        return names.index(layer_name)

    def _named(self, names: Sequence[str]) -> dict[str, Blob]:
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
