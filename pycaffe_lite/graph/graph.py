"""The Graph. Building one is the only place where blobs are followed by name."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from pycaffe_lite.core import Layer, Role
from pycaffe_lite.core.layer import roles_by_name
from pycaffe_lite.core.registry import layer_class
from pycaffe_lite.errors import NetError, suggestion
from pycaffe_lite.schema import messages as pb

_UNNAMED_LOSS = "(automatic)"


@dataclass(eq=False)
class Value:
    """A blob as one layer leaves it. An in-place layer makes a new value under the same name."""

    name: str
    loss_weight: float = 0.0


@dataclass(eq=False)
class Op:
    """A layer, with the values that it reads and makes. A Net or a check sets the layer up."""

    layer: Layer
    bottoms: list[Value] = field(default_factory=list)
    tops: list[Value] = field(default_factory=list)
    in_place: list[int] = field(default_factory=list)
    """The positions at which a top overwrites the bottom."""
    faults: list[str] = field(default_factory=list)
    """Error messages, kept and not raised: `check` lists them all, and export may drop this op."""
    why_unknown: str = ""
    """Set if its type is not registered or forks differ on it. `layer` is then a stand-in."""

    # The gradients pass sets these three.
    needs_backward: bool = False
    propagate_down: list[bool] = field(default_factory=list)
    blocked: list[int] = field(default_factory=list)
    """The in-place tops whose gradient is zeroed here, since it must not reach earlier layers."""

    @property
    def spec(self) -> pb.LayerParameter:
        return self.layer.spec

    def is_a(self, roles: Role) -> bool:
        """Whether the layer has any of those roles."""
        return bool(self.layer.roles & roles)


class _UnknownLayer(Layer):
    @property
    def roles(self) -> Role:  # type: ignore[override]
        return roles_by_name(self.spec, self.type)

    def inference_spec(self, freeze_statistics: bool) -> pb.LayerParameter:
        return self.spec  # Its fillers may be the evidence that forks disagree on.


class Graph:
    """Ops in their order of running. Each has its own copy of its layer's definition."""

    def __init__(self, specs: Iterable[pb.LayerParameter], defined_in: Path | None = None) -> None:
        self.defined_in = defined_in
        self.ops: list[Op] = []
        # Values do not point back at ops: such cycles would keep a deleted net's memory.
        self.producers: dict[Value, Op] = {}
        self.readers: dict[Value, list[tuple[Op, int]]] = defaultdict(list)
        """Each op that reads the value, with the position among its bottoms."""
        self.latest: dict[str, Value] = {}
        """By blob name, the last value written to it."""
        for spec in specs:
            self.add(spec)

    def rebuilt(self, specs: Iterable[pb.LayerParameter]) -> "Graph":
        """A new graph of other layers, whose paths are relative to the same file."""
        return Graph(specs, self.defined_in)

    def add(self, spec: pb.LayerParameter) -> Op:
        spec = pb.copy_of(spec)
        try:
            op = Op(layer_class(spec)(spec, self.defined_in))
        except NetError as error:
            op = Op(_UnknownLayer(spec), faults=[str(error)], why_unknown=str(error))
        return self.connect(op)

    def connect(self, op: Op) -> Op:
        """Appends a new op, and finds its bottoms and tops by the names in its definition."""
        bottoms, tops = list(op.spec.bottom), list(op.spec.top)
        for index, name in enumerate(bottoms):
            if name not in self.latest:
                hint = suggestion(name, self.latest)
                op.faults.append(f"{op.layer}: no earlier layer makes its bottom '{name}'{hint}")
            op.bottoms.append(self.latest.get(name) or Value(name))
            self.readers[op.bottoms[-1]].append((op, index))
        op.tops = _new_tops(op)
        for index, name in enumerate(tops):
            if bottoms[index : index + 1] == [name]:
                op.in_place.append(index)
            if earlier := self.latest.get(name):
                self._check_overwrite(op, index, earlier)
            self.latest[name] = op.tops[index]
            self.producers[op.tops[index]] = op
        self.ops.append(op)
        return op

    def refuse_faults(self) -> None:
        if fault := next((fault for op in self.ops for fault in op.faults), None):
            raise NetError(fault)

    def having(self, roles: Role) -> list[Op]:
        return [op for op in self.ops if op.is_a(roles)]

    @property
    def outputs(self) -> list[str]:
        """The blobs that nothing reads, sorted by name."""
        return sorted(name for name, value in self.latest.items() if not self.readers[value])

    def uses(self, value: Value) -> int:
        return len(self.readers[value]) + bool(value.loss_weight)

    def overwriter(self, value: Value) -> Op | None:
        return next((op for op, index in self.readers[value] if index in op.in_place), None)

    def is_set_aside(self, value: Value) -> bool:
        """Whether the net must move it to a hidden blob before an in-place layer overwrites it."""
        if (overwriter := self.overwriter(value)) is None:
            return False
        return self.producers[value].layer.backward_reads_top or not overwriter.layer.works_in_place

    def origins(self, through: Callable[[Op], bool] = bool) -> dict[Value, set[str]]:
        """For each value, the inputs that reach it, passing only ops that `through` accepts."""
        found: dict[Value, set[str]] = defaultdict(set)
        for op in self.ops:
            reached = {name for value in op.bottoms for name in found[value] if through(op)}
            found.update({y: {y.name} if op.is_a(Role.SOURCE) else reached for y in op.tops})
        return found

    def _check_overwrite(self, op: Op, index: int, earlier: Value) -> None:
        if index not in op.in_place:
            maker = self.producers[earlier].layer
            op.faults.append(f"{op.layer}: {maker} already makes top '{earlier.name}'")
        elif self.uses(earlier) > 1:
            other = "the loss" if earlier.loss_weight else self.readers[earlier][0][0].layer
            op.faults.append(
                f"{op.layer}: it overwrites '{earlier.name}', which {other} also reads; "
                "give its top a new name"
            )


def _new_tops(op: Op) -> list[Value]:
    """A loss without a top gets one, which nothing can read and which is no output."""
    is_loss, given = op.is_a(Role.LOSS), op.spec.loss_weight
    tops = [Value(name) for name in op.spec.top or [_UNNAMED_LOSS] * is_loss]
    if given and len(given) != len(tops):
        op.faults.append(f"{op.layer}: there are {len(given)} loss weights for {len(tops)} tops")
    for top, weight in zip(tops, given or [float(is_loss)], strict=False):
        top.loss_weight = weight
    return tops
