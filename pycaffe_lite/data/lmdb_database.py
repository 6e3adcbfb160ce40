"""Reading and writing LMDB databases in the format that Caffe uses."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from weakref import WeakValueDictionary

import lmdb

from pycaffe_lite.errors import FileError
from pycaffe_lite.files import refuse_existing, reporting, staged

_RECORDS_PER_COMMIT = 1000
_FIRST_MAP_SIZE = 2**24

# The library refuses to open one file twice in a process, so readers share.
_open_environments: WeakValueDictionary[tuple[int, int], lmdb.Environment] = WeakValueDictionary()


class LmdbReader:
    """Goes through the records in key order, round and round."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._environment = _open(path)
            self._cursor = self._environment.begin().cursor()
            if not self._cursor.first():
                raise FileError(f"the database {path} is empty")
        except lmdb.Error as error:
            raise FileError(f"cannot open the database {path}: {error}") from None

    @property
    def next_key(self) -> bytes:
        return bytes(self._cursor.key())

    def seek(self, key: bytes) -> None:
        if not self._cursor.set_range(key):
            self._cursor.first()

    def peek(self) -> bytes:
        return bytes(self._cursor.value())

    def read(self, count: int) -> list[bytes]:
        records, cursor = [], self._cursor
        try:
            for _ in range(count):
                records.append(cursor.value())
                if not cursor.next():
                    cursor.first()
        except lmdb.Error as error:
            raise FileError(f"the database {self.path} is damaged: {error}") from None
        return records


def _open(path: Path) -> lmdb.Environment:
    data_file = path / "data.mdb"
    if not data_file.is_file():
        raise FileError(f"{path} is not an LMDB database: that is a folder with a data.mdb in it")
    with reporting("read", data_file):
        status = data_file.stat()
    identity = (status.st_dev, status.st_ino)
    if (environment := _open_environments.get(identity)) is None:
        environment = lmdb.open(str(path), readonly=True, lock=False)
        # Reading a page that the file lacks would kill the process.
        if (environment.info()["last_pgno"] + 1) * environment.stat()["psize"] > status.st_size:
            environment.close()
            raise FileError(f"the database {path} is cut short")
        _open_environments[identity] = environment
    return environment


def write_lmdb(path: Path, records: Iterable[tuple[bytes, bytes]]) -> None:
    """Creates a database of (key, value) records. An existing one is never touched."""
    refuse_existing(path)
    remaining = iter(records)
    try:
        # Caffe reads only the 0.9 file format.
        with (
            staged(path) as draft,
            lmdb.open(str(draft), map_size=_FIRST_MAP_SIZE, lib_version=0) as environment,
        ):
            while chunk := list(islice(remaining, _RECORDS_PER_COMMIT)):
                _commit(environment, chunk)
    except lmdb.Error as error:
        raise FileError(f"cannot write {path}: {error}") from None


def _commit(environment: lmdb.Environment, records: list[tuple[bytes, bytes]]) -> None:
    while True:
        try:
            with environment.begin(write=True) as transaction:
                transaction.cursor().putmulti(records)
            return
        except lmdb.MapFullError:
            environment.set_mapsize(2 * environment.info()["map_size"])
