"""What a solver tells its listeners."""

from dataclasses import dataclass
from pathlib import Path

from pycaffe_lite.net.evaluation import Output


@dataclass(frozen=True)
class Event:
    """Among several ranks, all get each event, except that only rank 0 gets those of tests."""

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
class Warned(Event):
    """A snapshot has displaced another run's, has had to take another name, or has failed."""

    message: str


@dataclass(frozen=True)
class FinalLoss(Event):
    """The loss after the last update."""

    loss: float


@dataclass(frozen=True)
class Finished(Event):
    early: bool
