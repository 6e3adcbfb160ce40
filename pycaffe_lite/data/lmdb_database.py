"""LMDB databases, in the format that Caffe uses."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import lmdb

from pycaffe_lite.data.lmdb_pages import PageCheck
from pycaffe_lite.errors import FileError, locating

_FIRST_MAP_SIZE = 2**24


class AlreadyOpenError(FileError):
    """Other code in this process has the database open."""


class Lmdb:
    title, marker, held_open = "LMDB", "data.mdb", "data.mdb"

    def __init__(self, path: Path) -> None:
        with _reporting(f"cannot open the database {path}"):
            self._environment = lmdb.open(str(path), readonly=True, lock=False)
        self._path = path
        info, page_size = self._environment.info(), self._environment.stat()["psize"]
        self._pages = PageCheck(path / self.marker, page_size, info["last_txnid"])
        # Reading a page that the file lacks would kill the process. But a sound file may lack some:
        # a page that one transaction both took and freed is never written.
        if (info["last_pgno"] + 1) * page_size > (path / self.marker).stat().st_size:
            try:
                self._pages.cover_all()
            except FileError:
                self._environment.close()
                raise FileError(f"the database {path} is cut short") from None

    def read(self, start: bytes, count: int, wanted: range) -> list[tuple[bytes, bytes]]:
        try:
            with self._environment.begin() as transaction:
                with locating(f"the database {self._path} is damaged"):
                    self._pages.cover(start, count, transaction.id())
                cursor = transaction.cursor()
                keys = cursor.iternext(values=False) if cursor.set_range(start) else ()
                numbered = enumerate(islice(keys, count))
                return [(key, cursor.value() if i in wanted else b"") for i, key in numbered]
        except lmdb.MapResizedError:  # Another program has added records.
            with _reporting(f"cannot read the database {self._path}"):
                self._environment.set_mapsize(0)
            return self.read(start, count, wanted)
        except lmdb.Error as error:
            raise FileError(f"the database {self._path} is damaged: {error}") from None

    def release_pages(self) -> None:
        """Setting the size, even to what it was, maps the file anew."""
        with _reporting(f"cannot read the database {self._path}"):
            self._environment.set_mapsize(self._environment.info()["map_size"])

    @staticmethod
    @contextmanager
    def create(draft: Path, path: Path) -> Iterator[Callable[[list[tuple[bytes, bytes]]], None]]:
        # Caffe reads only the 0.9 file format.
        with (
            _reporting(f"cannot write {path}"),
            lmdb.open(str(draft), _FIRST_MAP_SIZE, sync=False, lib_version=0) as environment,
        ):
            yield partial(_commit, environment)
            environment.sync(True)


def _commit(environment: lmdb.Environment, records: list[tuple[bytes, bytes]]) -> None:
    while True:
        try:
            with environment.begin(write=True) as transaction:
                transaction.cursor().putmulti(records)
            return
        except lmdb.MapFullError:
            environment.set_mapsize(2 * environment.info()["map_size"])


@contextmanager
def _reporting(failure: str) -> Iterator[None]:
    try:
        yield
    except lmdb.Error as error:
        kind = AlreadyOpenError if "already open" in str(error) else FileError
        raise kind(f"{failure}: {error}") from None
