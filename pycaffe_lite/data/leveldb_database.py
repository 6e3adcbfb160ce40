"""LevelDB databases, through the optional plyvel."""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pycaffe_lite.errors import FileError

_LOG_BLOCK_BYTES = 2**15
_LOG_HEADER = struct.Struct("<4xHB")
"""A checksum, a size, and which part of a record follows."""
_UNFINISHED_PARTS = (2, 3)


class LevelDb:
    title, marker, held_open = "LevelDB", "CURRENT", "LOCK"

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        # LevelDB would take a cut record for a crash's leftover, and delete the tables it names.
        for log in (*path.glob("MANIFEST-*"), *path.glob("[0-9]*.log")):
            if _is_cut(log):
                raise FileError(f"the database {path} is damaged or cut short, in {log.name}")
        self._database = self._open()

    def read(self, start: bytes, count: int, wanted: range) -> list[tuple[bytes, bytes]]:
        if self._database.closed:
            self._database = self._open()
        records: list[tuple[bytes, bytes]] = []
        # The plain iterator takes a damaged block for the end of the database.
        with (
            _plyvel(f"the database {self._path} is damaged"),
            self._database.raw_iterator(verify_checksums=True, fill_cache=False) as cursor,
        ):
            cursor.seek(start)
            while len(records) < count and cursor.valid():
                records.append((cursor.key(), cursor.value() if len(records) in wanted else b""))
                cursor.next()
        return records

    def release_pages(self) -> None:
        """LevelDB keeps the files that it has read mapped until it is closed."""
        self._database.close()

    def _open(self) -> Any:
        with _plyvel(f"cannot open the database {self._path}") as plyvel:
            return plyvel.DB(os.fsencode(self._path), paranoid_checks=True)

    @staticmethod
    @contextmanager
    def create(draft: Path, path: Path) -> Iterator[Callable[[list[tuple[bytes, bytes]]], None]]:
        with (
            _plyvel(f"cannot write {path}") as plyvel,
            closing(plyvel.DB(os.fsencode(draft), create_if_missing=True)) as database,
        ):
            yield partial(_commit, database)
            # Moves the last records from the log to a table, whose size the manifest knows.
            database.compact_range(start=b"\0", stop=b"\0")
            database.write_batch(sync=True).write()  # Raises if the compaction failed.


def _is_cut(log: Path) -> bool:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 1) // _LOG_BLOCK_BYTES * _LOG_BLOCK_BYTES)
        block = file.read()
    end = part = 0
    while end + _LOG_HEADER.size <= len(block):
        size, part = _LOG_HEADER.unpack_from(block, end)
        end += _LOG_HEADER.size + size
    return end > len(block) or any(block[end:]) or part in _UNFINISHED_PARTS


def _commit(database: Any, records: list[tuple[bytes, bytes]]) -> None:
    with database.write_batch() as batch:
        for key, value in records:
            batch.put(key, value)


@contextmanager
def _plyvel(failure: str) -> Iterator[Any]:
    """Gives the library, and turns its errors into ours."""
    try:
        import plyvel
    except ImportError:
        raise FileError(
            f"{failure}: LevelDB needs plyvel, which the `leveldb` extra installs"
        ) from None
    try:
        yield plyvel
    except plyvel.Error as error:
        reason = os.fsdecode(error.args[0])
        if reason.startswith("IO error: lock"):
            reason = "it is in use, and only one program at a time can open a LevelDB"
        raise FileError(f"{failure}: {reason}") from None
