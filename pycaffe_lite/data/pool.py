"""Threads that load data, and that Ctrl-C cannot jam.

`concurrent.futures` takes locks in Python code. A KeyboardInterrupt there leaves one held, and the
next call waits for ever. Here the caller takes no lock that anyone will need again.
"""

import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from pycaffe_lite.backends.threads import own_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 8
_SECONDS_TO_FINISH = 1


class Job(Generic[Result]):
    def __init__(self, work: Callable[[], Result]) -> None:
        self._work = work
        self._outcome: SimpleQueue[Result | BaseException] = SimpleQueue()

    def run(self) -> None:
        try:
            self._outcome.put(self._work())
        except BaseException as error:
            self._outcome.put(error)

    def result(self) -> Result:
        """Waits for it. It can be taken once."""
        if isinstance(outcome := self._outcome.get(), BaseException):
            raise outcome
        return outcome


class Pool:
    """Its threads end when it is closed or dropped, and leave the jobs that they have not begun."""

    def __init__(self) -> None:
        self.size = min(_MOST_THREADS, own_cores())
        self._jobs: SimpleQueue[Job[Any] | None] = SimpleQueue()
        threads = [
            threading.Thread(None, _serve, f"pycaffe-lite-data-{n}", [self._jobs], daemon=True)
            for n in range(self.size)
        ]
        self.close = weakref.finalize(self, _dismiss, self._jobs, threads)
        for thread in threads:
            thread.start()

    def submit(self, load: Callable[[Item], Result], item: Item) -> Job[Result]:
        self._jobs.put(job := Job(partial(load, item)))
        return job


def _serve(jobs: SimpleQueue[Job[Any] | None]) -> None:
    while job := jobs.get():
        job.run()
        del job  # It may hold a whole image.


def _dismiss(jobs: SimpleQueue[Job[Any] | None], threads: list[threading.Thread]) -> None:
    with suppress(Empty):
        while True:
            jobs.get_nowait()
    for _ in threads:
        jobs.put(None)
    for thread in threads:  # Python must not shut down while one is inside a library.
        if thread.is_alive() and thread is not threading.current_thread():
            thread.join(_SECONDS_TO_FINISH)
