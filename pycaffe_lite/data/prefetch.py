"""Loading items on other threads. Their order is settled beforehand, so timing changes nothing."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

from pycaffe_lite.data.cursor import Bookmark, Cursor
from pycaffe_lite.data.pool import Job, Pool
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.schema import messages as pb

Item = TypeVar("Item")
Loaded = TypeVar("Loaded")


class _Pending(NamedTuple, Generic[Loaded]):
    start: Bookmark
    loads: list[Job[Loaded]] | CaffeError


class Prefetcher(Generic[Item, Loaded]):
    """A cursor that loads another's next batch while the net works on this one.

    Its threads start at the first read and end when it is dropped. An error is raised by the read
    whose batch it is in.
    """

    def __init__(self, cursor: Cursor[list[Item]], load: Callable[[Item], Loaded]) -> None:
        self._cursor, self._load = cursor, load
        self._pending: _Pending[Loaded] | None = None
        self._process: int | None = None

    def read(self, count: int) -> list[Loaded]:
        if self._process != os.getpid():  # The first read, or the first in a fork.
            self.restore(pb.LayerProgress(**self.bookmark()))
            self._pool = Pool()
            self._process = os.getpid()
        _, loads = self._pending or self._start(count)
        if isinstance(loads, CaffeError):
            raise loads
        self._pending = self._start(count)
        return [load.result() for load in loads]

    def bookmark(self) -> Bookmark:
        return self._pending.start if self._pending else self._cursor.bookmark()

    def restore(self, progress: pb.LayerProgress) -> None:
        self._pending = None
        self._cursor.restore(progress)

    def _start(self, count: int) -> _Pending[Loaded]:
        start = self._cursor.bookmark()
        try:
            items = self._cursor.read(count)
        except CaffeError as error:
            return _Pending(start, error)
        return _Pending(start, [self._pool.submit(self._load, item) for item in items])


def load_each(load: Callable[[Item], Loaded], items: Iterable[Item]) -> Iterator[Loaded]:
    """`map`, on threads that keep only a few items ahead."""
    pool, loads = Pool(), deque[Job[Loaded]]()
    try:
        for item in items:
            loads.append(pool.submit(load, item))
            if len(loads) > 4 * pool.size:
                yield loads.popleft().result()
        yield from (load.result() for load in loads)
    finally:
        pool.close()
