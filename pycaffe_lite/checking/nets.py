"""Checks a net's layers one by one, and carries on where shapes are unknown."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pycaffe_lite.checking.report import Finding, LayerSummary, NetSummary, Report
from pycaffe_lite.core import Blob, Role, Shape
from pycaffe_lite.core.fillers import fill
from pycaffe_lite.core.layer import fillers
from pycaffe_lite.errors import CaffeError, FileError, NetError, locating
from pycaffe_lite.graph import Graph, Op, Value
from pycaffe_lite.graph.gradients import plan_gradients
from pycaffe_lite.graph.phases import add_if_admitted
from pycaffe_lite.layer_types.python import class_path
from pycaffe_lite.net.node import Node
from pycaffe_lite.net.parameters import Sharing, collect_parameters
from pycaffe_lite.schema import messages as pb

_UNSHAPED = (0,)
# The first two have no size in common. The others are for layers that need another rank.
_TRIAL_SHAPES = [(2, 96, 64, 64), (3, 35, 45, 45), (4,), (4, 8), (1, 4, 8), (2, 8, 16, 16, 16)]


class NetCheck:
    """Makes a report of one net's problems, notes and summary. No blob is filled.

    A layer with a problem leaves its tops' shapes unknown, so that no others follow from it.
    """

    def __init__(self, file: Path, given: Mapping[str, Shape]) -> None:
        self.report, self.file, self.given = Report(), file, given
        self.shapes: dict[Value, Shape | None] = {}
        self.graph, self.sharing = Graph([], file), Sharing()

    def run(self, net: pb.NetParameter, lines: Sequence[int | None], role: str) -> Report:
        summary, line_of = NetSummary(f"{net.name}, {role}" if net.name else role), {}
        for layer, line in zip(net.layer, lines, strict=True):
            with self.report.collecting(self.file, line):
                if op := add_if_admitted(self.graph, layer, net.state):
                    line_of[op] = line
                    summary.layers.append(self._check_layer(op, line))
        plan_gradients(self.graph, net.force_backward)
        faults = [(line, fault) for op, line in line_of.items() for fault in op.faults]
        if not summary.layers:
            faults = [(None, f"the net has no layers in phase {pb.PHASE_NAMES[net.state.phase]}")]
        self.report.problems[:0] = [Finding(self.file, *fault) for fault in faults]
        self.report.nets.append(summary)
        return self.report

    def _check_layer(self, op: Op, line: int | None) -> LayerSummary:
        spec = op.spec
        summary = LayerSummary(spec.name, spec.type, list(spec.bottom), dict.fromkeys(spec.top))
        summary.takes_shapes = not op.bottoms or op.is_a(Role.IMPORTS_CODE)
        shapes = [shape for x in op.bottoms if (shape := self.shapes.get(x)) is not None]
        with self.report.collecting(self.file, line):
            if op.is_a(Role.IMPORTS_CODE):
                with locating(op.layer):
                    name = class_path(spec)
                self._note(line, f"{op.layer}: {name} is neither imported nor checked")
            elif len(shapes) == len(op.bottoms) and not op.why_unknown:
                self._set_up(_on_shapes(op, shapes), summary, line)
            elif not (op.why_unknown or op.is_a(Role.USER_CODE)):
                self._check_settings(spec)
        for _, name, filler in fillers(spec):
            with self.report.collecting(self.file, line), locating(f"{op.layer}: {name}"):
                _check_filler(filler, summary.param_shapes if name == "weight_filler" else None)
        for y in op.tops[: len(spec.top)]:
            if not op.bottoms or summary.tops[y.name] is None:
                summary.tops[y.name] = self.given.get(y.name, summary.tops[y.name])
            self.shapes[y] = summary.tops[y.name]
        return summary

    def _set_up(self, node: Node, summary: LayerSummary, line: int | None) -> None:
        layer, opened = node.layer, True
        try:
            _set_up_alone(node)
        except FileError as error:
            self._note(line, str(error))
            opened = False
        given = self.given.get(next(iter(summary.tops), ""))
        if (assumed := layer.shape_without_data(node.top, given, opened)) is None and not opened:
            return
        for assumption in assumed or ():
            self._note(line, f"{layer}: {assumption}")
        for name, blob in zip(layer.spec.top, node.top, strict=False):
            summary.tops[name] = None if blob.shape == _UNSHAPED else blob.shape
        summary.param_shapes = [blob.shape for blob in layer.blobs]
        summary.multiply_adds = sum(
            blob.count * layer.weight_uses(blob, node.bottom, node.top)
            for blob in filter(layer.is_weight, layer.blobs)
        )
        summary.parameters = sum(new.blob.count for new in self.sharing.add(layer))

    def _check_settings(self, spec: pb.LayerParameter) -> None:
        """Tries made-up shapes. An error that is the same at any size or rank is in the settings.

        A user's layer is spared this, since it may fail in any way on shapes it does not expect.
        """
        errors = []
        for shape in _TRIAL_SHAPES:
            (op,) = self.graph.rebuilt([spec]).ops
            try:
                _set_up_alone(_on_shapes(op, [shape] * len(op.bottoms)))
                return
            except FileError:  # A missing file is no problem, and hides whatever comes after.
                return
            except NetError as error:
                errors.append(str(error))
        if errors[0] == errors[1] and errors[0] in errors[2:]:
            raise NetError(errors[0])

    def _note(self, line: int | None, message: str) -> None:
        self.report.notes.append(Finding(self.file, line, message))


def _on_shapes(op: Op, shapes: Sequence[Shape]) -> Node:
    return Node(op, list(map(Blob, shapes)), [Blob() for _ in op.tops], hidden={})


def _set_up_alone(node: Node) -> None:
    """Raises what a net would, as far as that depends on this layer alone."""
    try:
        node.setup()
    except Exception as error:
        if isinstance(error, CaffeError) or not node.op.is_a(Role.USER_CODE):
            raise
        kind = FileError if isinstance(error, OSError) else NetError
        raise kind(f"{node.layer}: {type(error).__name__}: {error}") from None
    for index in node.op.in_place:
        if (before := node.bottom[index].shape) != (after := node.top[index].shape):
            raise NetError(f"{node.layer}: it cannot turn {before} into {after} in place")
    collect_parameters([node.layer])


def _check_filler(filler: pb.FillerParameter, param_shapes: list[Shape] | None) -> None:
    """Fills a thin slice of the weights, or else one value, which any valid filler can fill."""
    if param_shapes and (weights := param_shapes[0]):
        fill(Blob((weights[0], 1, *weights[2:])), filler)
    else:
        (filler := pb.copy_of(filler)).sparse = min(filler.sparse, 1)
        fill(Blob((1, 1, 1, 1)), filler)
