"""A damaged database is refused. It never kills the process, and never loses records quietly."""

import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import lmdb
import numpy as np
import pytest

from pycaffe_lite.data.database import DatabaseReader, write_database
from pycaffe_lite.errors import FileError
from tests.support import needs_unix

RECORDS = [(b"%0300d" % i, np.random.RandomState(i).bytes(600)) for i in range(100)]


def write_lmdb(version):
    with lmdb.open("db", lib_version=version) as environment:
        with environment.begin(write=True) as transaction:
            transaction.cursor().putmulti(RECORDS)
        assert environment.stat()["depth"] > 1
        return environment.stat()["psize"]


def replace(file, content):
    Path(file).unlink()
    Path(file).write_bytes(content)


def assert_refused(kind="lmdb"):
    with pytest.raises(FileError, match=r"the database \S*db"):
        reader = DatabaseReader("db", kind)
        for _ in range(20):
            reader.read(7)


@pytest.mark.parametrize("version", [0, 1])
@needs_unix("LMDB files that end with their last page")
def test_each_page_of_an_lmdb_without_its_header(version):
    page_size = write_lmdb(version)
    assert list(DatabaseReader("db")) == RECORDS
    whole = Path("db/data.mdb").read_bytes()
    for at in range(2 * page_size, len(whole), page_size):
        replace("db/data.mdb", whole[:at] + bytes(16) + whole[at + 16 :])
        assert_refused()


def test_an_lmdb_with_a_key_out_of_order_or_a_page_that_has_lost_records():
    page_size = write_lmdb(0)
    whole = Path("db/data.mdb").read_bytes()
    for key, _ in RECORDS[::7]:
        replace("db/data.mdb", whole.replace(key, b"1" + key[1:]))
        assert_refused()
    shortened = bytearray(whole)
    shortened[2 * page_size + 12] -= 2  # The end of the first leaf's table of records.
    replace("db/data.mdb", shortened)
    assert_refused()


def write_with_deletions(seed):
    """Returns the records that are left, and whether the file ends before its last page."""
    random, records = np.random.RandomState(seed), {}
    shutil.rmtree("db", ignore_errors=True)
    with lmdb.open("db", 2**26, sync=False, lib_version=0) as environment:
        for _ in range(3):
            with environment.begin(write=True) as transaction:
                for number in random.randint(1000, size=100):
                    records[key := b"%04d" % number] = random.bytes(random.choice([800, 9000]))
                    transaction.put(key, records[key])
                for key in list(records)[10:]:
                    transaction.delete(key)
                    del records[key]
        size = (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]
    return sorted(records.items()), Path("db/data.mdb").stat().st_size < size


@needs_unix("LMDB files that end with their last page")
def test_an_lmdb_whose_last_pages_were_freed_unwritten_is_not_cut_short():
    short_files = 0
    for seed in range(10):
        records, is_short = write_with_deletions(seed)
        assert list(DatabaseReader("db")) == records
        short_files += is_short
    assert short_files


@pytest.mark.parametrize("version", [0, 1])
def test_an_lmdb_that_is_cut_in_a_large_value(version):
    value = np.random.RandomState(0).bytes(100_000)
    records = [(b"even", value), (b"odd", value)]
    with lmdb.open("db", lib_version=version) as environment, environment.begin(write=True) as t:
        t.cursor().putmulti(records)
    assert list(DatabaseReader("db")) == records
    whole = Path("db/data.mdb").read_bytes()
    replace("db/data.mdb", whole[: whole.rindex(value) + len(value) - 1])
    assert_refused()


def test_an_lmdb_that_is_rewritten_during_the_first_round_is_not_damaged():
    write_lmdb(0)
    reader = DatabaseReader("db")
    script = (
        "import lmdb; e = lmdb.open('db')\n"
        "for _ in range(4):\n"
        "  with e.begin(write=True) as t: t.cursor().putmulti(list(t.cursor()))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert reader.read(200) == RECORDS * 2


@pytest.mark.parametrize("pattern", ["*.ldb", "MANIFEST-*"])
@pytest.mark.parametrize("missing", [1, 30])
def test_a_cut_leveldb_is_refused_and_left_as_it_is(pattern, missing, leveldb):
    write_database("db", RECORDS, "leveldb")
    (file,) = Path("db").glob(pattern)
    os.truncate(file, file.stat().st_size - missing)
    assert_refused("leveldb")
    assert list(Path("db").glob("*.ldb"))


@pytest.mark.parametrize("size", [3, 20_000, 2**15, 2**16 + 1])
def test_a_leveldb_whose_records_are_still_in_its_log(size, leveldb):
    with closing(leveldb.DB("whole", create_if_missing=True)) as database:
        for key, value in RECORDS:
            database.put(key, value)
    shutil.copytree("whole", "db")
    assert list(DatabaseReader("whole", "leveldb")) == RECORDS
    os.truncate(*Path("db").glob("*.log"), size)
    assert_refused("leveldb")
