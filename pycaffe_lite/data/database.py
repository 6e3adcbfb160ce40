"""Reading and writing a database of either backend, in constant memory."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from pycaffe_lite.data.cursor import Bookmark
from pycaffe_lite.data.leveldb_database import LevelDb
from pycaffe_lite.data.lmdb_database import AlreadyOpenError, Lmdb
from pycaffe_lite.data.lmdb_process import LmdbProcess
from pycaffe_lite.errors import FileError, not_one_of
from pycaffe_lite.files import StrPath, refuse_existing, reporting, staged
from pycaffe_lite.schema import messages as pb

Record = tuple[bytes, bytes]
"""A key and its value."""
Backend = type[Lmdb] | type[LevelDb]
BACKENDS: dict[str, Backend] = {"lmdb": Lmdb, "leveldb": LevelDb}

_BYTES_PER_RELEASE = 2**23
_BYTES_PER_COMMIT = 2**22
_RECORDS_PER_SCAN = 64


class DatabaseReader:
    """A cursor that goes through the records in key order, round and round."""

    def __init__(self, path: StrPath, backend: str = "lmdb") -> None:
        self.path = Path(path)
        self._database = _shared(self.path, _backend(backend))
        if not (records := self._database.read(b"", 1)):
            raise FileError(f"the database {path} is empty")
        self.first = records[0]
        self._next_key = self.first[0]

    def read(self, count: int, first: int = 0, step: int = 1) -> list[Record]:
        """Moves on by count · step records, and fetches only those at `[first::step]`."""
        total = count * step
        records = self._database.read(self._next_key, total + 1, range(first, total, step))
        while (left := total - len(records)) >= 0:
            wanted = range(first - len(records), left, step)
            if not (more := self._database.read(b"", left + 1, wanted)):
                raise FileError(f"the database {self.path} has been emptied")
            records += more
        self._next_key, _ = records.pop()
        return records[first::step]

    def __iter__(self) -> Iterator[Record]:
        """Each record once, wherever the cursor is."""
        return self._scan(wanted=range(_RECORDS_PER_SCAN))

    def _scan(self, wanted: range) -> Iterator[Record]:
        start, most = b"", _RECORDS_PER_SCAN
        while len(records := self._database.read(start, most, wanted)) == most:
            start, _ = records.pop()
            yield from records
        yield from records

    def bookmark(self) -> Bookmark:
        return {"next_key": self._next_key}

    def restore(self, progress: pb.LayerProgress) -> None:
        self._next_key = progress.next_key


class ShuffledReader(DatabaseReader):
    """Goes through the records in a new order each time round. It holds all the keys."""

    def __init__(self, path: StrPath, backend: str, seed: int) -> None:
        super().__init__(path, backend)
        self._keys = [key for key, _ in self._scan(wanted=range(0))]
        self._seed, self._position = seed, 0
        self._ordered_for: tuple[int, int] | None = None

    def read(self, count: int, first: int = 0, step: int = 1) -> list[Record]:
        start, self._position = self._position, self._position + count * step
        return list(map(self._record_at, range(start + first, self._position, step)))

    def bookmark(self) -> Bookmark:
        return {"position": self._position, "shuffle_seed": self._seed}

    def restore(self, progress: pb.LayerProgress) -> None:
        if progress.HasField("shuffle_seed"):
            self._position, self._seed = progress.position, progress.shuffle_seed

    def _record_at(self, position: int) -> Record:
        rounds, place = divmod(position, len(self._keys))
        if self._ordered_for != (self._seed, rounds):
            self._order = np.random.RandomState([self._seed, rounds]).permutation(len(self._keys))
            self._ordered_for = self._seed, rounds
        key = self._keys[self._order[place]]
        if not (found := self._database.read(key, 1)) or found[0][0] != key:
            raise FileError(f"the database {self.path} has lost its record {key!r}")
        return found[0]


@contextmanager
def new_database(path: StrPath, backend: str = "lmdb") -> Iterator[Callable[[bytes, bytes], None]]:
    """Gives `put(key, value)`. The database appears if the block succeeds; none is overwritten."""
    kind = _backend(backend)
    refuse_existing(Path(path))
    pending: list[Record] = []
    size = 0

    def put(key: bytes, value: bytes) -> None:
        nonlocal size
        pending.append((key, value))
        if (size := size + len(key) + len(value)) >= _BYTES_PER_COMMIT:
            commit(pending)
            pending.clear()
            size = 0

    with staged(path) as draft, kind.create(draft, Path(path)) as commit:
        yield put
        commit(pending)


def write_database(path: StrPath, records: Iterable[Record], backend: str = "lmdb") -> None:
    with new_database(path, backend) as put:
        for key, value in records:
            put(key, value)


class _SharedDatabase:
    """Neither library opens one database twice in a process, so its readers share this."""

    def __init__(self, database: Lmdb | LmdbProcess | LevelDb) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._mapped_bytes = 0

    def read(self, start: bytes, count: int, wanted: range | None = None) -> list[Record]:
        """Up to `count` records, from the first whose key is not below `start`.

        A record whose index in the result is not in `wanted` comes with an empty value.
        """
        wanted = range(count) if wanted is None else wanted
        with self._lock:
            # Both libraries map their files, and every page once read would stay resident.
            if self._mapped_bytes > _BYTES_PER_RELEASE:
                self._database.release_pages()
                self._mapped_bytes = 0
            records = self._database.read(start, count, wanted)
            # The system also maps the pages around those that are read.
            self._mapped_bytes += wanted.step * sum([len(value) for _, value in records])
        return records


_open_databases: WeakValueDictionary[tuple[int, int], _SharedDatabase] = WeakValueDictionary()


def _shared(path: Path, kind: Backend) -> _SharedDatabase:
    with reporting("read", path):
        if not (path / kind.marker).is_file():
            raise FileError(_why_not(path, kind))
        held = path / kind.held_open
        database = _open_databases.get(_identity(held)) if held.exists() else None
        if database is None:
            try:
                database = _SharedDatabase(kind(path))
            except AlreadyOpenError:
                database = _SharedDatabase(LmdbProcess(path))
            _open_databases[_identity(held)] = database
    return database


def _identity(file: Path) -> tuple[int, int]:
    """The same under any of the file's names, and unique for as long as the file is open."""
    status = file.stat()
    return status.st_dev, status.st_ino


def _why_not(path: Path, kind: Backend) -> str:
    for name, other in BACKENDS.items():
        if (path / other.marker).is_file():
            return f"{path} is in {other.title}'s format, so its backend must be {name.upper()}"
    return f"{path} is no {kind.title} database: that is a folder with a {kind.marker} in it"


def _backend(name: str) -> Backend:
    if name.lower() not in BACKENDS:
        raise FileError(not_one_of("the backend", name, BACKENDS))
    return BACKENDS[name.lower()]
