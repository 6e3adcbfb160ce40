"""Ranks that talk through MPI.

Before each collective call the ranks meet, and say what they have come for. So one that has failed,
finished or gone astray is noticed, where MPI alone would wait for it for ever.
"""

import os
from collections.abc import Sequence
from enum import IntEnum
from math import inf
from time import monotonic, sleep
from typing import Any

import numpy as np
from mpi4py import MPI
from mpi4py.run import set_abort_status
from numpy.typing import NDArray

from pycaffe_lite.backends.threads import usable_core_set
from pycaffe_lite.core.ranks import Interrupted, Ranks, Value
from pycaffe_lite.errors import SolverError

_PATIENCE = 10.0
"""How many seconds a failed rank waits for the others, before it has them killed."""
_EAGER_SECONDS, _NAP_SECONDS = 0.25, 0.002
_yield_core = getattr(os, "sched_yield", lambda: sleep(0))


class _Purpose(IntEnum):
    BROADCAST, GATHER, SCATTER, ADD_UP, ANY, FINISH, FAIL, INTERRUPT, AWAIT = range(9)


class OtherRankFailed(SystemExit):
    """Ends a rank without a word, since the one that failed gives the reason."""


class MpiRanks(Ranks):
    def __init__(self) -> None:
        self._world = MPI.COMM_WORLD.Dup()  # A script's own messages cannot get mixed up in ours.
        self.rank, self.count = self._world.rank, self._world.size
        machine = self._world.Split_type(MPI.COMM_TYPE_SHARED)
        self.local_rank, self.local_count = machine.rank, machine.size
        self.local_cores: list[frozenset[int]] = machine.allgather(usable_core_set())
        """For each rank on this machine, the cores that it may run on."""
        machine.Free()
        self._unfinished: MPI.Request | None = None
        """A meeting that this rank has stopped waiting for. MPI has no way to cancel one."""
        self._has_left = False
        self._last_notes: NDArray[np.int64] | None = None
        """Kept for `fail`, if another rank failed just as this one tried to interrupt."""

    def broadcast(self, value: Value, source: int = 0) -> Value:
        self._meet(_Purpose.BROADCAST)
        received: Value = self._world.bcast(value, source)
        return received

    def gather(self, value: Value) -> list[Value]:
        self._meet(_Purpose.GATHER)
        return self._world.gather(value) or []

    def scatter(self, values: Sequence[Value]) -> Value:
        self._meet(_Purpose.SCATTER)
        received: Value = self._world.scatter(values)
        return received

    def add_up(self, array: NDArray[Any]) -> None:
        self._meet(_Purpose.ADD_UP, array.nbytes)
        self._world.Allreduce(MPI.IN_PLACE, array)

    def any(self, condition: bool) -> bool:
        return bool(self._meet(_Purpose.ANY, word=condition).any())

    def interrupt(self, extra_patience: float) -> bool:
        if self._has_left or self._unfinished:
            return False
        notes = self._exchange_notes(_Purpose.INTERRUPT, patience=_PATIENCE + extra_patience)
        if notes is not None and _Purpose.FAIL in notes[:, 0]:
            self._has_left, self._last_notes = True, notes
        return notes is not None and not self._has_left

    def await_failure(self) -> None:
        self._meet(_Purpose.AWAIT)

    def finish(self) -> None:
        """Waits for the others, which may yet fail."""
        self._meet(_Purpose.FINISH)
        self._has_left = True

    def fail(self) -> list[int]:
        """Stops the others, and returns the ranks that are known to have failed."""
        notes = self._last_notes
        if notes is None and not self._unfinished:
            notes = self._exchange_notes(_Purpose.FAIL, patience=_PATIENCE)
        self._has_left = True
        if notes is None:
            set_abort_status(1)  # At exit, once the error has been shown.
            return [self.rank]
        failures = (_Purpose.FAIL, _Purpose.INTERRUPT)
        return [rank for rank, note in enumerate(notes) if note[0] in failures]

    def _meet(self, purpose: _Purpose, size: int = 0, word: int = 0) -> NDArray[np.int64]:
        """Checks that all came with the same purpose and size, and returns each one's `word`."""
        if self._has_left:
            raise SolverError("this solver's ranks have parted, as their data_parallel block ended")
        if self._unfinished:
            raise SolverError("this rank was interrupted while it waited for the others")
        notes = self._exchange_notes(purpose, size, word)
        assert notes is not None
        if (notes[:, :2] != (purpose, size)).any():
            if _Purpose.FAIL in notes[:, 0]:
                self._has_left = True
                raise OtherRankFailed(1)
            # A training solver catches Interrupted. Anywhere else, it does mean out of step.
            raise (Interrupted if _Purpose.INTERRUPT in notes[:, 0] else SolverError)(
                "the ranks are out of step: each must make the same solvers, "
                "and the same calls to them and to their training nets"
            )
        return notes[:, 2]

    def _exchange_notes(
        self, purpose: _Purpose, size: int = 0, word: int = 0, patience: float = inf
    ) -> NDArray[np.int64] | None:
        """Every rank's (purpose, size, word), or None after `patience` seconds."""
        note, notes = np.array([purpose, size, word], np.int64), np.empty((self.count, 3), np.int64)
        self._unfinished, start = self._world.Iallgather(note, notes), monotonic()
        while not self._unfinished.Test():
            if (waited := monotonic() - start) > patience:
                return None
            if waited > _EAGER_SECONDS:
                sleep(_NAP_SECONDS)
            else:
                _yield_core()
        self._unfinished = None
        return notes
