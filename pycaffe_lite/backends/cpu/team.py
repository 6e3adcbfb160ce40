"""The one pool of threads that kernels run on.

A small net starts a kernel every few tens of microseconds, which is about what it costs to wake a
thread or pass the GIL. So jobs change hands in compiled code, and a worker polls for a moment
before it sleeps. The caller does any part that no worker has begun, so a worker that is late, or
lost in a fork, costs time but never blocks. Results depend on the number of parts alone.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.jit import entry_point, helper, inlined, keep_loops_rolled
from pycaffe_lite.backends.cpu.native import (
    ARGUMENT_WORDS,
    address_of,
    atomic_read,
    atomic_replace,
    bind,
    call_bound,
    pause,
    yield_core,
)
from pycaffe_lite.backends.cpu.simd import LANES
from pycaffe_lite.backends.threads import MAX_THREADS, get_num_threads

Part = tuple[int, int]
"""Which part of a kernel's work one call does, and how many parts there are."""

# Threads talk through a "board": an array with a row for each, in a cache line of its own. A row's
# first word is its state. Row 0 belongs to the caller, and also describes the job.
_IDLE, _POSTED, _TAKEN = 0, 1, 2
_JOB, _ARGS, _PARTS, _PATIENCE = 1, 2, 3, 4
_ROW_WORDS = 16
# How many pauses a worker polls for: after the last kernel of a request, between kernels that
# Python launches, and during a replay.
_BRIEF, _USUAL, _ENDLESS = 2_000, 50_000, 2**62
_PAUSES_PER_YIELD = 100
# A launch is an array of words: the kernel's address, the number of parts, and the arguments.
_LAUNCH_WORDS = 2 + ARGUMENT_WORDS
_LEAST_ELEMENTS = 8192


@inlined
def share(total: int, part: Part) -> tuple[int, int]:
    """The start and end of one part of range(total)."""
    index, parts = part
    return total * index // parts, total * (index + 1) // parts


@inlined
def vector_share(total: int, part: Part) -> tuple[int, int]:
    """`share`, cut only between whole vectors."""
    start, end = share(-(-total // LANES), part)
    return start * LANES, min(end * LANES, total)


@inlined
def _take_part(board: Array, part: int) -> bool:
    if atomic_read(board[part]) != _POSTED or not atomic_replace(board[part], _POSTED, _TAKEN):
        return False
    call_bound(board[0, _JOB], board[0, _ARGS], part, board[0, _PARTS])
    atomic_replace(board[part], _TAKEN, _IDLE)
    return True


@inlined
def _wait(waited: int) -> int:
    """On a busy machine, the thread that we wait for may need this very core."""
    if waited % _PAUSES_PER_YIELD == _PAUSES_PER_YIELD - 1:
        yield_core()
    pause()
    return waited + 1


@entry_point
def _poll(board: Array, part: int) -> None:
    waited = 0
    while waited < atomic_read(board[0, _PATIENCE:]):
        waited = 0 if _take_part(board, part) else _wait(waited)


@helper
def _run_parts(board: Array, launch: Array, patience: np.int64) -> None:
    keep_loops_rolled()
    job, parts, args = launch[0], launch[1], address_of(launch[2:])
    if not atomic_replace(board[0], _IDLE, _TAKEN):
        for part in range(parts):  # Another of the program's threads has the team.
            call_bound(job, args, part, parts)
        return
    board[0, _JOB], board[0, _ARGS], board[0, _PARTS] = job, args, parts
    board[0, _PATIENCE] = patience
    for part in range(1, parts):
        atomic_replace(board[part], _IDLE, _POSTED)
    call_bound(job, args, 0, parts)
    for part in range(1, parts):
        _take_part(board, part)
    for part in range(1, parts):
        waited = 0
        while atomic_read(board[part]) != _IDLE:
            waited = _wait(waited)
    atomic_replace(board[0], _TAKEN, _IDLE)


@entry_point
def _run_launches(board: Array, launches: Array) -> None:
    for i in range(len(launches)):
        _run_parts(board, launches[i], np.int64(_ENDLESS))
    board[0, _PATIENCE] = _USUAL


class _Team:
    def __init__(self) -> None:
        self.board = np.zeros((MAX_THREADS, _ROW_WORDS), np.int64)
        # Not Events: Ctrl-C can leave one of those locked for ever.
        self._wakeups: list[SimpleQueue[bool]] = []
        self._starting = threading.Lock()

    def wake(self, parts: int) -> None:
        if len(self._wakeups) < parts - 1:
            self._start_workers(parts)
        self.board[0, _PATIENCE] = _USUAL
        for wakeup in self._wakeups[: parts - 1]:
            if wakeup.empty():
                wakeup.put(True)

    def _start_workers(self, parts: int) -> None:
        with self._starting:
            # Compile it here: Python must not exit while a worker compiles.
            _poll(np.zeros((1, _ROW_WORDS), np.int64), 0)
            for part in range(len(self._wakeups) + 1, parts):
                self._wakeups.append(wakeup := SimpleQueue[bool]())
                name = f"pycaffe-lite-{part}"
                threading.Thread(None, self._work, name, (part, wakeup), daemon=True).start()

    def _work(self, part: int, wakeup: SimpleQueue[bool]) -> None:
        while wakeup.get():
            _poll(self.board, part)


_TEAM = _Team()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Team.__init__(_TEAM))


def parts_for(work: int, least: int = _LEAST_ELEMENTS) -> int:
    """How many parts to cut `work` into, so that each is at least `least`."""
    return max(1, min(get_num_threads(), work // least))


class Launch(NamedTuple):
    words: Array
    parts: int
    args: object
    """What the words have the addresses of."""


Notes = list[Launch | Callable[[], object]]


class _Caller(threading.local):
    def __init__(self) -> None:
        self.words = np.empty(_LAUNCH_WORDS, np.int64)
        self.notes: Notes | None = None


_caller = _Caller()


def current_notes() -> Notes | None:
    return _caller.notes


@contextmanager
def noting(notes: Notes | None) -> Iterator[None]:
    """Adds each kernel that this thread runs to the list."""
    outer, _caller.notes = _caller.notes, notes
    try:
        yield
    finally:
        _caller.notes = outer


def run_launches(words: Array, most_parts: int) -> None:
    _TEAM.wake(most_parts)
    _run_launches(_TEAM.board, words)


def let_workers_rest() -> None:
    """No kernel is expected soon."""
    _TEAM.board[0, _PATIENCE] = _BRIEF


_body: Any = None


def _launch(board: Array, launch: Array, parts: int, args: tuple[Any, ...]) -> None:
    keep_loops_rolled()
    launch[0], launch[1] = bind(_body, args, launch[2:]), parts
    _run_parts(board, launch, np.int64(_USUAL))


def parallel(body: Callable[..., None]) -> Callable[..., None]:
    """Turns `body(part, *args)` into `kernel(parts, *args)`, which runs all the parts."""
    # Numba cannot cache a closure over a compiled function, so `_body` is bound as a global.
    launcher = FunctionType(_launch.__code__, {**globals(), "_body": helper(body)})
    launcher.__qualname__ = f"launch{body.__name__}"
    launch = entry_point(launcher)

    def kernel(parts: int, *args: Any) -> None:
        _TEAM.wake(parts)
        launch(_TEAM.board, _caller.words, parts, args)
        if _caller.notes is not None:
            _caller.notes.append(Launch(_caller.words.copy(), parts, args))

    return kernel
