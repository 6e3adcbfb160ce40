"""From a file to the nets that it describes, and a solver's own settings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pycaffe_lite import backends
from pycaffe_lite.checking.nets import NetCheck
from pycaffe_lite.checking.parsing import Prototxt
from pycaffe_lite.checking.report import Finding, NetSummary, Report
from pycaffe_lite.core import Blob, Role, Shape
from pycaffe_lite.core.random import private_stream
from pycaffe_lite.dialects import settle
from pycaffe_lite.dialects.bvlc.old_layers import is_padding
from pycaffe_lite.errors import FileError, NetError, locating, suggestion
from pycaffe_lite.files import StrPath, locate
from pycaffe_lite.graph import Graph, Op
from pycaffe_lite.graph.phases import is_admitted
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.upgrade import unused_input_sizes, upgrade_net, upgrade_solver
from pycaffe_lite.solver.nets import Source, apply_state, tested_sources, train_source
from pycaffe_lite.solver.overrides import override
from pycaffe_lite.solver.settings import settings_faults, weights_files


def check(
    path: StrPath,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    phase: int | None = None,
    level: int | None = None,
    stages: Iterable[str] | None = None,
    fork: str | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Report:
    """Checks a net's prototxt, or a solver's with all its nets. Fills no weights.

    `shapes` gives those of inputs, by name, where the data is absent or another size is wanted.
    `overrides` replace a solver's fields.
    """
    given = {name: Blob(shape).shape for name, shape in (shapes or {}).items()}
    checker = _Checker(Report(), given, pb.NetState(level=level, stage=stages), fork)
    phases = (pb.TRAIN, pb.TEST) if phase is None else (phase,)
    # The tuned backend is slow to load.
    with private_stream(), backends.using(backends.cpu_backend("numpy")):
        source = checker.read(Path(path), pb.NetParameter, pb.SolverParameter)
        if overrides and not source.is_solver:
            raise NetError(f"{path} is a net, and only a solver's fields can be overridden")
        if overrides:
            override(source.message, overrides)
        if source.is_whole:
            (checker.check_solver if source.is_solver else checker.check_net)(source, phases)
    checker.check_given_names(Path(path))
    checker.report.tidy()
    return checker.report


@dataclass
class _Checker:
    report: Report
    given: dict[str, Shape]
    state: pb.NetState
    fork: str | None
    weights: tuple[Path, ...] = ()

    def read(self, path: Path, *kinds: type) -> Prototxt:
        source = Prototxt(path, kinds)
        self.report.problems += source.problems
        return source

    def check_net(self, source: Prototxt, phases: Sequence[int]) -> None:
        """Checks each phase that has an input. Phases with the same layers are checked once."""
        with self.report.collecting(source.path):
            net, lines = self._upgraded(source.message, source.path, source.lines)
            variants: dict[tuple[bool, ...], list[pb.NetState]] = {}
            for phase in phases:
                state = pb.copy_of(net.state)
                state.MergeFrom(self.state)
                state.phase = phase
                admitted = tuple(is_admitted(layer, state) for layer in net.layer)
                variants.setdefault(admitted, []).append(state)
            fed = [
                admitted
                for admitted in variants
                if any(on and not x.bottom for on, x in zip(admitted, net.layer, strict=True))
            ]
            for admitted, states in variants.items():
                names = " and ".join(pb.PHASE_NAMES[state.phase] for state in states)
                if fed and admitted not in fed:
                    message = f"{names} is left unchecked: with these stages it has no input"
                    self.report.notes.append(Finding(source.path, None, message))
                    continue
                net.state.CopyFrom(states[0])
                found = NetCheck(source.path, self.given).run(net, lines, names)
                phase = net.state.phase
                if phase == pb.TRAIN and len(fed) > 1 and _is_for_deployment(net):
                    found = _excused(found, source.path)
                self.report.add(found, phase if _has_rules(net) and len(states) == 1 else None)

    def check_solver(self, source: Prototxt, phases: Sequence[int]) -> None:
        p, file = source.message, source.path
        p.train_state.MergeFrom(self.state)
        self.fork = self.fork or p.fork
        self._check_settings(p, file)
        train, tests = None, []
        with self.report.collecting(file):
            train = train_source(p)
        with self.report.collecting(file):
            tests = tested_sources(p)
        if train is not None and pb.TRAIN in phases:
            self._check_solvers_net(train, pb.TRAIN, p.train_state, file, "training net")
        trained = list(self.report.nets)
        for index, (test, state) in enumerate(tests if pb.TEST in phases else ()):
            self._check_solvers_net(test, pb.TEST, state, file, f"test net #{index}")
        for train_net in trained:
            for test_net in self.report.nets[1:]:
                self._check_sharing(train_net, test_net, file)

    def check_given_names(self, file: Path) -> None:
        tops = {name for net in self.report.nets for layer in net.layers for name in layer.tops}
        for name in self.given if tops else ():
            if name not in tops:
                raise NetError(f"{file} has no blob '{name}' to shape{suggestion(name, tops)}")

    def _check_settings(self, p: pb.SolverParameter, file: Path) -> None:
        with self.report.collecting(file):
            upgrade_solver(p, str(file))
        self.report.problems += [Finding(file, None, fault) for fault in settings_faults(p)]
        for name in weights_files(p):
            try:
                self.weights += (locate(name, file),)
            except FileError as error:
                self.report.notes.append(Finding(file, None, f"weights: {error}"))

    def _check_solvers_net(
        self, net: Source, phase: int, state: pb.NetState, file: Path, role: str
    ) -> None:
        with self.report.collecting(file):
            starts: Mapping[str, list[int]] = {}
            if isinstance(net, str):
                source = self.read(locate(net, file), pb.NetParameter)
                if not source.is_whole:
                    return
                net, file, starts = source.message, source.path, source.lines
            spec, lines = self._upgraded(net, file, starts)
            apply_state(spec, phase, state)
            found = NetCheck(file, self.given).run(spec, lines, role)
            self.report.add(found, phase if _has_rules(spec) else None)

    def _check_sharing(self, train: NetSummary, test: NetSummary, file: Path) -> None:
        trained = {layer.name: layer.param_shapes for layer in train.layers if layer.param_shapes}
        for layer in test.layers:
            own = layer.param_shapes
            with self.report.collecting(file), locating(test.title):
                if own and trained.get(layer.name, own) != own:
                    raise NetError(
                        f"layer '{layer.name}' has blobs of shape {own}, "
                        f"but {trained[layer.name]} in the training net"
                    )

    def _upgraded(
        self, net: pb.NetParameter, file: Path, starts: Mapping[str, list[int]]
    ) -> tuple[pb.NetParameter, list[int | None]]:
        """With each layer's line, where known. Upgrades drop paddings and put an Input first."""
        for field in unused_input_sizes(net):
            message = f"there are more {field} than the inputs take, and the rest are ignored"
            self.report.notes.append(Finding(file, None, message))
        old = zip(net.layers, starts.get("layers", ()), strict=False)
        lines = starts.get("layer") or [line for x, line in old if not is_padding(x)]
        upgrade_net(net := pb.copy_of(net), str(file))
        for fork, reason in settle(net, self.fork, self.weights).items():
            message = f"read with the layers of the fork {fork}, since {reason}"
            self.report.notes.append(Finding(file, None, message))
        return net, [*[None] * (len(net.layer) - len(lines)), *lines]


def _has_rules(net: pb.NetParameter) -> bool:
    return any(layer.include or layer.exclude for layer in net.layer)


def _is_for_deployment(net: pb.NetParameter) -> bool:
    """Of a net in TRAIN: it has no data of its own to train on, and no loss that it can compute."""
    (in_test := pb.copy_of(net.state)).phase = pb.TEST
    graph = Graph(layer for layer in net.layer if is_admitted(layer, net.state))
    sources, losses = graph.having(Role.SOURCE), filter(_may_be_a_loss, graph.ops)
    return not (
        any(op.why_unknown or op.is_a(Role.READS_FILES | Role.USER_CODE) for op in sources)
        or any(not is_admitted(op.spec, in_test) for op in sources)
        or any(graph.producers.keys() >= set(loss.bottoms) for loss in losses)
    )


def _may_be_a_loss(op: Op) -> bool:
    """An unknown type's default loss weight is unknown too, so its name has to tell."""
    return any(y.loss_weight for y in op.tops) or (op.is_a(Role.SCORER) and bool(op.why_unknown))


def _excused(found: Report, file: Path) -> Report:
    """A deploy net's problems in TRAIN stop no run."""
    if not found.problems:
        return found
    reason = Finding(file, None, "this is a deploy net, so what fails only in TRAIN is a note")
    return Report(notes=[reason, *(replace(x, phase=pb.TRAIN) for x in found.problems)])
