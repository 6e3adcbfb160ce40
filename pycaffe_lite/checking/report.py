"""What a check finds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.errors import CaffeError


@dataclass(frozen=True)
class Finding:
    file: Path
    line: int | None
    message: str

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''}: {self.message}"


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

    def tidy(self) -> None:
        """A layer is checked once for each net that it is in, but should be reported once."""
        for findings in (self.problems, self.notes):
            findings[:] = sorted(dict.fromkeys(findings), key=lambda f: (f.file, f.line or 0))
