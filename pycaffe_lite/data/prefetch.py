"""Loading items on other threads. Their order is settled beforehand, so timing changes nothing."""

import os
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, NamedTuple, TypeVar

from pycaffe_lite.backends.threads import own_cores
from pycaffe_lite.data.cursor import Bookmark, Cursor
from pycaffe_lite.schema import messages as pb

Item = TypeVar("Item")
Loaded = TypeVar("Loaded")

_MOST_THREADS = 8


class _Pending(NamedTuple, Generic[Loaded]):
    start: Bookmark
    loads: list[Future[Loaded]]


class Prefetcher(Generic[Item, Loaded]):
    """A cursor that loads another's next batch while the net works on this one.

    Its threads start at the first read and end when it is dropped. An item's error is raised by
    the read that would have returned it.
    """

    def __init__(self, cursor: Cursor[list[Item]], load: Callable[[Item], Loaded]) -> None:
        self._cursor, self._load = cursor, load
        self._pending: _Pending[Loaded] | None = None
        self._process: int | None = None

    def read(self, count: int) -> list[Loaded]:
        if self._process != os.getpid():  # The first read, or the first in a fork.
            self._process, self._pool = os.getpid(), _new_pool()
            weakref.finalize(self, self._pool.shutdown, wait=False, cancel_futures=True)
            self.restore(pb.LayerProgress(**self.bookmark()))
        current = self._pending or self._start(count)
        self._pending = self._start(count)
        return [load.result() for load in current.loads]

    def bookmark(self) -> Bookmark:
        return self._pending.start if self._pending else self._cursor.bookmark()

    def restore(self, progress: pb.LayerProgress) -> None:
        self._pending = None
        self._cursor.restore(progress)

    def _start(self, count: int) -> _Pending[Loaded]:
        start = self._cursor.bookmark()
        return _Pending(start, [self._pool.submit(self._load, x) for x in self._cursor.read(count)])


def load_each(load: Callable[[Item], Loaded], items: Iterable[Item]) -> Iterator[Loaded]:
    """`map`, on threads that keep only a few items ahead."""
    with _new_pool() as pool:
        loads: deque[Future[Loaded]] = deque()
        for item in items:
            loads.append(pool.submit(load, item))
            if len(loads) > 4 * _threads():
                yield loads.popleft().result()
        yield from (load.result() for load in loads)


def _threads() -> int:
    return min(_MOST_THREADS, own_cores())


def _new_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_threads(), "pycaffe-lite-data")
