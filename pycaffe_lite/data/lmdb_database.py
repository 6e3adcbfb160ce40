"""LMDB databases, in the format that Caffe uses."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from os import fsencode
from pathlib import Path
from typing import Any

from pycaffe_lite.data.lmdb_pages import SUB_DATABASE_BYTES, PageCheck
from pycaffe_lite.errors import FileError, locating

_FIRST_MAP_SIZE = 2**24
_MOST_SUB_DATABASES = 1024
_ATTEMPTS = 100


class AlreadyOpenError(FileError):
    """Other code in this process has the database open."""


class Lmdb:
    """Reads the main database, as Caffe does, and passes over any named ones within it."""

    title, marker, held_open = "LMDB", "data.mdb", "data.mdb"

    def __init__(self, path: Path) -> None:
        self._path = path
        with _library(f"cannot open the database {path}") as self._lmdb:
            opening = partial(
                self._lmdb.open, fsencode(path), readonly=True, max_dbs=_MOST_SUB_DATABASES
            )
            try:
                # Under the lock, a writer leaves alone the pages that are being read.
                self._environment, self._locked = opening(), True
                self._environment.reader_check()  # Frees the slots of readers that were killed.
            except self._lmdb.Error:  # The lock file may be another user's.
                self._environment, self._locked = opening(lock=False), False
            try:
                self._check_header()
            except FileError:
                self._environment.close()
                raise

    def _check_header(self) -> None:
        environment, file = self._environment, self._path / self.marker
        for option, is_set in environment.open_db(None).flags().items():
            if is_set:
                raise FileError(f"the database {self._path} has LMDB's {option}, which we lack")
        info, page_size = environment.info(), environment.stat()["psize"]
        self._pages = PageCheck(file, page_size, info["last_txnid"])
        # Reading a page that the file lacks would kill the process. But a sound file may lack some:
        # a page that one transaction both took and freed is never written.
        if (info["last_pgno"] + 1) * page_size > file.stat().st_size:
            try:
                self._pages.check_all()
            except FileError:
                if environment.info()["last_txnid"] == info["last_txnid"]:
                    raise FileError(f"the database {self._path} is cut short") from None

    def read(self, start: bytes, count: int, wanted: range) -> list[tuple[bytes, bytes]]:
        with _library(f"cannot read the database {self._path}") as lmdb:
            for _ in range(_ATTEMPTS):
                try:
                    transaction = self._environment.begin()
                except lmdb.MapResizedError:  # Another program has added records.
                    self._environment.set_mapsize(0)
                    continue
                with transaction:
                    try:
                        records = self._read(transaction, start, count, wanted)
                        if not self._is_overtaken(transaction):
                            return records
                    except (FileError, lmdb.Error):
                        if not self._is_overtaken(transaction):
                            raise
        raise FileError(
            f"another program keeps writing to the database {self._path}; "
            "to read it meanwhile, we need the right to write its lock.mdb"
        )

    def _read(
        self, transaction: Any, start: bytes, count: int, wanted: range
    ) -> list[tuple[bytes, bytes]]:
        with locating(f"the database {self._path} is damaged"):
            self._pages.check_ahead(start, count, transaction.id())
        cursor, names = transaction.cursor(), []
        records: list[tuple[bytes, bytes]] = []
        for key in cursor.iternext(values=False) if cursor.set_range(start) else ():
            value = cursor.value() if len(records) in wanted else b""
            if len(value) in (0, SUB_DATABASE_BYTES) and self._is_sub_database(key, transaction):
                names.append(repr(key.removesuffix(b"\0").decode(errors="replace")))
                continue
            records.append((key, value))
            if len(records) == count:
                break
        if names and not (records or start):
            raise FileError(
                f"the database {self._path} holds only the named sub-databases {', '.join(names)}; "
                "like Caffe, we read the records of the main one"
            )
        return records

    def _is_sub_database(self, key: bytes, transaction: Any) -> bool:
        name, lmdb = key.removesuffix(b"\0"), self._lmdb  # Format 1.0 ends a name with a zero.
        if name and b"\0" not in name:
            with suppress(lmdb.IncompatibleError, lmdb.NotFoundError, lmdb.BadValsizeError):
                self._environment.open_db(name, transaction, create=False)
                return True
        return False

    def _is_overtaken(self, transaction: Any) -> bool:
        """Without the lock, a writer may reuse our pages once it has committed twice."""
        return not self._locked and self._environment.info()["last_txnid"] > transaction.id() + 1

    def release_pages(self) -> None:
        """Frees the memory of pages that were read. Setting the size maps the file anew."""
        with _library(f"cannot read the database {self._path}"):
            self._environment.set_mapsize(self._environment.info()["map_size"])

    @staticmethod
    @contextmanager
    def create(draft: Path, path: Path) -> Iterator[Callable[[list[tuple[bytes, bytes]]], None]]:
        # Caffe reads only the 0.9 file format.
        with (
            _library(f"cannot write {path}") as lmdb,
            lmdb.open(fsencode(draft), _FIRST_MAP_SIZE, sync=False, lib_version=0) as environment,
        ):
            yield partial(_commit, environment)
            environment.sync(True)


def _commit(environment: Any, records: list[tuple[bytes, bytes]]) -> None:
    import lmdb

    while True:
        try:
            with environment.begin(write=True) as transaction:
                transaction.cursor().putmulti(records)
            return
        except lmdb.MapFullError:
            environment.set_mapsize(2 * environment.info()["map_size"])


@contextmanager
def _library(failure: str) -> Iterator[Any]:
    """Gives the library, and turns its errors into ours."""
    import lmdb

    try:
        yield lmdb
    except lmdb.Error as error:
        kind = AlreadyOpenError if "already open" in str(error) else FileError
        raise kind(f"{failure}: {error}") from None
