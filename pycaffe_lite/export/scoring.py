"""Scores an ONNX file in place of a net's own layers: on the net's data, and with its scorers."""

from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.core import Role
from pycaffe_lite.core.metrics import Remark
from pycaffe_lite.dialects.stand_ins import with_stand_ins
from pycaffe_lite.errors import NetError
from pycaffe_lite.export.onnx_file import Arrays, OnnxFile, are_probabilities
from pycaffe_lite.export.preprocessing import mean_of, steps_for
from pycaffe_lite.graph import Graph, Op, Value, inference
from pycaffe_lite.graph.phases import in_phase
from pycaffe_lite.net import Net
from pycaffe_lite.net.evaluation import Evaluation, Output
from pycaffe_lite.schema import messages as pb


class NoDataError(NetError):
    """In that phase, no layer of the net brings in data for the file."""


class NetData:
    """The batches of a net's data layers in one phase, by blob."""

    def __init__(
        self, spec: pb.NetParameter, defined_in: Path | None, phase: int, file: OnnxFile
    ) -> None:
        self.graph, self._file = in_phase(with_stand_ins(spec), defined_in, phase), file
        self._sources = self.graph.having(Role.SOURCE)
        scripted = Role.INPUT | Role.TAKES_ARRAYS
        tops = [y.name for op in self._sources if not op.is_a(scripted) for y in op.tops]
        if not tops:
            raise NoDataError(f"the net has no data layer in {pb.PHASE_NAMES[phase]}")
        is_renamed = len(file.inputs) == 1 and file.inputs.keys().isdisjoint(tops)
        self._blobs = {name: tops[0] if is_renamed else name for name in file.inputs}
        if missing := [blob for blob in self._blobs.values() if blob not in tops]:
            raise NoDataError(f"no data layer gives '{missing[0]}', which {file.origin} takes")
        self._net = Net.from_graph(self.graph.rebuilt(op.spec for op in self._sources))
        self._transforms = {op.spec.top[0]: op.spec.transform_param for op in self._sources}

    def __iter__(self) -> Iterator[Arrays]:
        while True:
            self._net.run_forward()
            yield {
                name: blob.values.read_on_host().copy() for name, blob in self._net.blobs.items()
            }

    def for_file(self, batch: Arrays) -> Arrays:
        """A file that has a mean or a scale built in gets the pixels back."""
        inputs = {name: batch[blob] for name, blob in self._blobs.items()}
        for name, blob in self._blobs.items():
            if self._file.inputs[name].takes_pixels and (p := self._transforms.get(blob)):
                mean = mean_of(p, self.graph.defined_in)
                inputs[name] = steps_for(name, batch[blob].shape, mean, p.scale).undo(batch[blob])
        return inputs

    def remarks(self) -> Iterator[Remark]:
        for name, blob in self._blobs.items():
            p = self._transforms.get(blob)
            if self._file.inputs[name].takes_pixels:
                yield Remark(f"'{name}' gets plain pixels, as the file's metadata asks.")
            elif p and (p.mean_file or p.mean_value or p.scale != 1):
                yield Remark(
                    f"'{name}' gets the data layer's mean and scale, since the file has none built "
                    "in. Plain pixels will not score this, unless you export with --preprocess.",
                    is_warning=True,
                )


class Scorers:
    """The part of a net that leads from its data and a file's outputs to its scores.

    Layers that need anything else, such as weights or a blob inside the file, are left out.
    """

    def __init__(self, graph: Graph, batch: Arrays, outputs: Arrays) -> None:
        self._supplied = _supplied(graph, outputs)
        shapes = {name: x.shape for name, x in (batch | self._from_file(outputs)).items()}
        weighted: set[str] = set()
        while True:
            kept = _reachable(graph, list(self._supplied), weighted)
            if not any(op.is_a(Role.SCORER) for op in kept):
                raise NetError(
                    f"no loss or accuracy of the net reads the file's {', '.join(outputs)}"
                )
            read = {x.name for op in kept for x in op.bottoms}
            inputs = {name: shape for name, shape in shapes.items() if name in read}
            scorers = inference.on_inputs(graph.rebuilt(op.spec for op in kept), inputs)
            self.net = Net.from_graph(scorers)
            if not self.net.params:
                break
            weighted.update(self.net.params)
        self.left_out = [op.layer.name for op in graph.having(Role.SCORER) if op not in kept]

    def take(self, batch: Arrays, outputs: Arrays) -> None:
        arrays = batch | self._from_file(outputs)
        for name in self.net.inputs:
            self.net.blobs[name].reshape(*arrays[name].shape)
            self.net.blobs[name].values.assign(arrays[name])

    def _from_file(self, outputs: Arrays) -> Arrays:
        """Logarithms of probabilities serve as the scores behind them: the Softmax is the same."""
        tiny = np.finfo(np.float32).tiny
        return {
            blob: np.log(np.maximum(outputs[name], tiny)) if is_softmax else outputs[name]
            for blob, (name, is_softmax) in self._supplied.items()
        }


def _supplied(graph: Graph, outputs: Mapping[str, Array]) -> dict[str, tuple[str, bool]]:
    """By blob, the output that stands for it, and whether that is its Softmax."""
    deployed, predictions = inference.for_inference(graph, freeze_statistics=True)
    sources = {name: name for name in inference.computed_blobs(deployed) if name in outputs}
    if len(outputs) == 1 and not sources:  # A deploy net may have other names.
        sources[predictions[0]] = next(iter(outputs))
    supplied = {blob: (name, False) for blob, name in sources.items() if blob in graph.latest}
    for op in deployed.having(Role.PROBABILITIES):
        if (name := sources.get(op.tops[0].name)) is not None:
            axis = op.spec.softmax_param.axis
            supplied.setdefault(op.bottoms[0].name, (name, are_probabilities(outputs[name], axis)))
    return supplied


def _reachable(graph: Graph, supplied: list[str], weighted: set[str]) -> list[Op]:
    """The scorers that can run, what they need, and what follows them."""
    made: set[Value] = {y for op in graph.having(Role.SOURCE) for y in op.tops}
    made.update(graph.latest[name] for name in supplied)
    runnable, scores = [], set[Value]()
    for op in graph.ops:
        is_replaced = op.is_a(Role.SOURCE | Role.LINEAR) or set(supplied).intersection(op.spec.top)
        if made.issuperset(op.bottoms) and not is_replaced and op.layer.name not in weighted:
            runnable.append(op)
            made.update(op.tops)
            if op.is_a(Role.SCORER) or scores.intersection(op.bottoms):
                scores.update(op.tops)
    wanted, kept = set(scores), []
    for op in reversed(runnable):
        if wanted.intersection(op.tops) or scores.intersection(op.bottoms):
            kept.append(op)
            wanted.update(op.bottoms)
    return kept[::-1]


class FileEvaluation(Evaluation):
    def __init__(self, file: OnnxFile, data: NetData, settings: pb.SolverParameter) -> None:
        results = ((batch, file.run(data.for_file(batch))) for batch in data)
        first = next(results)
        self._scorers, self._results = Scorers(data.graph, *first), chain([first], results)
        super().__init__(self._scorers.net, settings)
        self.remarks = list(data.remarks())
        if names := ", ".join(self._scorers.left_out):
            self.remarks.append(Remark(f"The file does not give all that these need: {names}"))

    def run_batch(self) -> list[Output]:
        self._scorers.take(*next(self._results))
        return super().run_batch()
