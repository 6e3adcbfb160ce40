"""What a solver tells its listeners."""

from dataclasses import dataclass
from pathlib import Path

from pycaffe_lite.net.evaluation import Output


@dataclass(frozen=True)
class Event:
    """Among several ranks, all hear of each, but for the tests that rank 0 runs."""

    iteration: int


@dataclass(frozen=True)
class Started(Event):
    """`solve` has begun."""


@dataclass(frozen=True)
class Regrouped(Event):
    """The state just restored was saved by another number of ranks."""

    before: int
    now: int


@dataclass(frozen=True)
class SameBatch(Event):
    """All the ranks had the same first batch, so they do no more than one would."""


@dataclass(frozen=True)
class Displayed(Event):
    """`display` fell due."""

    loss: float
    outputs: list[Output]
    rate: float
    iterations: int
    """How many have passed since the last display, in `seconds`."""
    seconds: float


@dataclass(frozen=True)
class Stepped(Event):
    """The weights have been updated; `iteration` counts that update."""

    loss: float


@dataclass(frozen=True)
class TestStarted(Event):
    net_index: int


@dataclass(frozen=True)
class Tested(Event):
    net_index: int
    loss: float
    outputs: list[Output]


@dataclass(frozen=True)
class Snapshotted(Event):
    weights: Path
    state: Path


@dataclass(frozen=True)
class MovedAside(Event):
    """Another run's snapshot had the name of this one."""

    files: list[Path]
    """Where it is now."""


@dataclass(frozen=True)
class Diverted(Event):
    """A file with the snapshot's name could not be replaced, so the snapshot got another."""

    reason: str


@dataclass(frozen=True)
class Unsaved(Event):
    """Training has failed, and so has the snapshot of its last good iteration."""

    reason: str


@dataclass(frozen=True)
class FinalLoss(Event):
    """The loss after the last update."""

    loss: float


@dataclass(frozen=True)
class Finished(Event):
    early: bool
