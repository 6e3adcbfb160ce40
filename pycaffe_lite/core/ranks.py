"""The processes that train one net together, as layers and solvers see them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from numpy.typing import NDArray

from pycaffe_lite.errors import SolverError

Value = TypeVar("Value")


class Interrupted(SolverError):
    """Another rank has met an error, but can still help to save the run."""


class Ranks:
    """This base class is a lone process. Several ranks must all make the same calls, in order."""

    rank, count = 0, 1
    local_rank, local_count = 0, 1
    """Among those on this machine."""

    def broadcast(self, value: Value, source: int = 0) -> Value:
        """That rank's value."""
        return value

    def gather(self, value: Value) -> list[Value]:
        """Rank 0 gets every rank's value. The others get none."""
        return [value]

    def scatter(self, values: Sequence[Value]) -> Value:
        """This rank's entry in rank 0's `values`."""
        return values[0]

    def add_up(self, array: NDArray[Any]) -> None:
        """Replaces the array with the sum of every rank's."""

    def any(self, condition: bool) -> bool:
        """Whether it holds on any rank."""
        return condition

    def agree(self, value: object) -> bool:
        """Whether it is the same on all."""
        return not self.any(value != self.broadcast(value))

    def interrupt(self, extra_patience: float) -> bool:
        """Makes the others' next call raise Interrupted. False if they cannot all be reached."""
        return True

    def await_failure(self) -> None:
        """After Interrupted: waits for the rank that failed to report its error, and exits."""


ALONE = Ranks()

_job = _feeding = ALONE


def job() -> Ranks:
    """The ranks that a solver made now will train with."""
    return _job


def feeding() -> Ranks:
    """The ranks among which a layer set up now divides its data. Only training nets do so."""
    return _feeding


@contextmanager
def working_with(ranks: Ranks) -> Iterator[None]:
    global _job
    previous, _job = _job, ranks
    try:
        yield
    finally:
        _job = previous


@contextmanager
def sharing_data() -> Iterator[None]:
    global _feeding
    previous, _feeding = _feeding, _job
    try:
        yield
    finally:
        _feeding = previous
