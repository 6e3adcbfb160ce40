"""Random numbers that belong to a sample, so that any thread or rank would draw the same."""

from typing import Generic, TypeVar

from pycaffe_lite.core.random import STREAM
from pycaffe_lite.core.ranks import Ranks
from pycaffe_lite.data.cursor import Bookmark, Cursor
from pycaffe_lite.schema import messages as pb

Item = TypeVar("Item")
Seed = tuple[int, int]
"""The layer's own seed, and the number of the sample among those of all ranks and all epochs."""


class SeededCursor(Generic[Item]):
    """Gives a seed along with each item of a rank's shard."""

    def __init__(self, shard: Cursor[list[Item]], ranks: Ranks) -> None:
        self._shard, self._ranks = shard, ranks
        self._seed, self._read = ranks.broadcast(STREAM.word()), 0

    def read(self, count: int) -> list[tuple[Item, Seed]]:
        items, first, step = (
            self._shard.read(count),
            self._read + self._ranks.rank,
            self._ranks.count,
        )
        self._read += count * step
        return [(item, (self._seed, first + i * step)) for i, item in enumerate(items)]

    def bookmark(self) -> Bookmark:
        return {**self._shard.bookmark(), "sample_seed": self._seed, "samples_read": self._read}

    def restore(self, progress: pb.LayerProgress) -> None:
        self._shard.restore(progress)
        if progress.HasField("sample_seed"):
            self._seed, self._read = progress.sample_seed, progress.samples_read
