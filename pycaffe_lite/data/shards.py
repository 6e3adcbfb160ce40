"""Cursors from which rank r of N gets every Nth item, beginning with the rth.

Each read passes over all the ranks' items. So a bookmark is the same on every rank, and holds for
any number of them.
"""

from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from pycaffe_lite.core.ranks import Ranks
from pycaffe_lite.data.cursor import Bookmark, Cursor
from pycaffe_lite.data.database import DatabaseReader, Record, ShuffledReader
from pycaffe_lite.errors import FileError
from pycaffe_lite.schema import messages as pb

Item = TypeVar("Item")


class ListShard(Generic[Item]):
    """Reads all the ranks' items and keeps its own, so they must be cheap, as names are."""

    def __init__(self, cursor: Cursor[list[Item]], ranks: Ranks) -> None:
        self._cursor, self._ranks = cursor, ranks

    def read(self, count: int) -> list[Item]:
        return self._cursor.read(count * self._ranks.count)[self._ranks.rank :: self._ranks.count]

    def bookmark(self) -> Bookmark:
        return self._cursor.bookmark()

    def restore(self, progress: pb.LayerProgress) -> None:
        self._cursor.restore(progress)


class DatabaseShard:
    """Only one process can open a LevelDB, so rank 0 reads that and deals its records out."""

    def __init__(self, path: Path, backend: str, ranks: Ranks, seed: int | None = None) -> None:
        """With a seed, which must be the same on all ranks, the records are shuffled."""
        self._ranks, self._is_dealt = ranks, backend == "LEVELDB"
        opened = DatabaseReader if seed is None else partial(ShuffledReader, seed=seed)
        self._reader = None if self._is_dealt and ranks.rank else opened(path, backend)
        self.first = ranks.broadcast(self._reader.first if self._reader else (b"", b""))

    def read(self, count: int) -> list[Record]:
        rank, ranks = self._ranks.rank, self._ranks.count
        if self._reader and not self._is_dealt:
            return self._reader.read(count, rank, ranks)
        shares: list[list[Record] | FileError]
        try:
            records = self._reader.read(count * ranks) if self._reader else []
            shares = [records[first::ranks] for first in range(ranks)]
        except FileError as error:  # The others are waiting for theirs.
            shares = [error for _ in range(ranks)]
        if isinstance(share := self._ranks.scatter(shares), FileError):
            raise share
        return share

    def bookmark(self) -> Bookmark:
        return self._reader.bookmark() if self._reader else {}

    def restore(self, progress: pb.LayerProgress) -> None:
        if self._reader:
            self._reader.restore(progress)
