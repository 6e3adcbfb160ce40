"""What a check finds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.schema import messages as pb


@dataclass(frozen=True)
class Finding:
    file: Path
    line: int | None
    message: str
    phase: int | None = None
    """Set if the phases have different layers, and this was found in just one."""

    def __str__(self) -> str:
        phase = "" if self.phase is None else f"in {pb.PHASE_NAMES[self.phase]}, "
        return f"{self.file}{f':{self.line}' if self.line else ''}: {phase}{self.message}"


@dataclass
class LayerSummary:
    """None stands for what cannot be known."""

    name: str
    type: str
    bottoms: list[str]
    tops: dict[str, Shape | None]
    param_shapes: list[Shape] | None = None
    parameters: int | None = None
    """How many values it adds to the net. A shared blob counts under its first layer."""
    multiply_adds: int | None = None
    """With its weight matrices or kernels, in the forward pass of one batch."""
    takes_shapes: bool = False
    """Whether its tops' shapes come from data or code, so that `shapes` has to give them."""


@dataclass
class NetSummary:
    title: str
    layers: list[LayerSummary] = field(default_factory=list)


@dataclass
class Report:
    problems: list[Finding] = field(default_factory=list)
    """Each would stop a run."""
    notes: list[Finding] = field(default_factory=list)
    """Files that are absent, and what was assumed or left unchecked."""
    nets: list[NetSummary] = field(default_factory=list)

    @contextmanager
    def collecting(self, file: Path, line: int | None = None) -> Iterator[None]:
        """An error ends the block, and becomes a problem."""
        try:
            yield
        except CaffeError as error:
            self.problems.append(Finding(file, line, str(error).removeprefix(f"{file}: ")))

    def add(self, other: "Report", phase: int | None) -> None:
        self.problems += [replace(problem, phase=phase) for problem in other.problems]
        self.notes += other.notes
        self.nets += other.nets

    def tidy(self) -> None:
        """A layer is checked once for each net that it is in, but should be reported once."""
        found = set(self.problems)
        # What a deploy net's TRAIN phase shares with TEST is among the problems already.
        self.notes = [x for x in self.notes if replace(x, phase=pb.TEST) not in found]
        self.problems = [
            replace(x, phase=None)
            if all(replace(x, phase=phase) in found for phase in (pb.TRAIN, pb.TEST))
            else x
            for x in self.problems
        ]
        for findings in (self.problems, self.notes):
            findings[:] = sorted(dict.fromkeys(findings), key=lambda f: (f.file, f.line or 0))
