import os
import struct
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import lmdb
import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.data.database import DatabaseReader, write_database
from pycaffe_lite.data.datum import decode_alike, encode_file_record, encode_record
from pycaffe_lite.data.images import encode_image
from pycaffe_lite.schema import messages as pb
from tests.data import samples
from tests.parity.probes import probe
from tests.support import data, make_net, needs_unix, write, write_digits


def database(*records):
    write_database(Path("digits"), [(b"%d" % i, record) for i, record in enumerate(records)])


def test_two_nets_read_one_database_each_at_its_own_pace(kind, monkeypatch):
    monkeypatch.setattr("pycaffe_lite.data.database._BYTES_PER_RELEASE", 100)
    images, labels = write_digits(count=5, backend=kind)
    first, second = (make_net(data(batch=3, transform="", backend=kind.upper())) for _ in range(2))
    monkeypatch.chdir("..")
    first.forward()
    np.testing.assert_array_equal(first.forward()["data"], images[[3, 4, 0]])
    np.testing.assert_array_equal(second.forward()["label"], labels[:3])


@pytest.mark.parametrize("count", [1, 63, 64, 65, 127, 200])
def test_a_scan_gives_each_record_once(kind, count, monkeypatch):
    monkeypatch.setattr("pycaffe_lite.data.database._BYTES_PER_COMMIT", 500)
    records = [(b"%03d" % number, b"x" * number) for number in range(count)]
    write_database("db", records, kind)
    assert list(DatabaseReader("db", kind)) == records


def test_real_caffe_reads_our_leveldb(leveldb, real_caffe):
    write_digits(backend="leveldb")
    case = {"net": data(batch=15, backend="LEVELDB")}
    ((_, expected),) = real_caffe.probe([case])
    np.testing.assert_array_equal(probe(caffe, case)["blob data"], expected["blob data"])


def test_the_wrong_backend_is_named_and_leaves_no_litter():
    write_digits()
    before = set(Path("digits").iterdir())
    with pytest.raises(caffe.CaffeError, match="its backend must be LMDB"):
        make_net(data(backend="LEVELDB"))
    assert set(Path("digits").iterdir()) == before


def test_leveldb_without_its_library(monkeypatch):
    monkeypatch.setitem(sys.modules, "plyvel", None)
    with pytest.raises(caffe.CaffeError, match="the `leveldb` extra"):
        write_digits(backend="leveldb")
    assert not list(Path().iterdir())


def test_a_leveldb_in_use_and_a_damaged_one(leveldb):
    write_digits(backend="leveldb")
    holder = leveldb.DB(str(Path("digits").absolute()))
    with closing(holder), pytest.raises(caffe.CaffeError, match="it is in use"):
        DatabaseReader("digits", "leveldb")
    (table,) = Path("digits").glob("*.ldb")
    table.write_bytes(b"x" * 20 + table.read_bytes()[20:])
    with pytest.raises(caffe.CaffeError, match="is damaged"):
        list(DatabaseReader("digits", "leveldb"))


def test_a_bad_image_is_reported_with_its_batch_and_not_before():
    samples.write_images(["a.png"])
    good = encode_file_record(Path("images/a.png").read_bytes(), 1)
    database(good, good, encode_file_record(b"junk", 1))
    net = make_net(data(batch=2))
    net.forward()
    with pytest.raises(caffe.CaffeError, match="digits, record '2': it is not an image"):
        net.forward()


def test_raw_and_encoded_records_may_mix():
    (image,) = samples.write_images(["a.png"])
    database(encode_record(image, 1), encode_file_record(Path("images/a.png").read_bytes(), 2))
    np.testing.assert_array_equal(make_net(data(batch=2, transform="")).forward()["data"][1], image)


def test_records_that_only_start_like_the_first():
    image = np.arange(6, dtype=np.uint8).reshape(1, 2, 3)
    plain = encode_record(image, 1)
    labelled = [encode_record(image, label) for label in (None, -1, 70_000)]
    assert decode_alike([(b"", value) for value in labelled])[1] == [0, -1, 70_000]
    for other in (
        plain[:-4],
        plain + b"\xff",
        plain + pb.Datum(encoded=True).SerializeToString(),
        plain + pb.Datum(height=3, width=2).SerializeToString(),
        encode_record(image.reshape(1, 3, 2), 1),
    ):
        assert decode_alike([(b"", plain), (b"", other)]) is None


def test_float_records():
    database(pb.Datum(channels=2, height=1, width=1, float_data=[0.5, -3]).SerializeToString())
    assert make_net(data(batch=1, transform="scale: 2")).forward()["data"].ravel().tolist() == [
        1,
        -6,
    ]


def test_images_of_several_sizes_need_a_crop():
    images = [np.arange(n * n, dtype=np.uint8).reshape(1, n, n) for n in (3, 5)]
    database(*(encode_record(image, 0) for image in images))
    cropped = make_net(data(batch=2, transform="crop_size: 1"), caffe.TEST).forward()["data"]
    assert cropped.ravel().tolist() == [4, 12]
    with pytest.raises(
        caffe.CaffeError, match=r"record .1.: an image of shape \(1, 5, 5\) does not fit"
    ):
        make_net(data(batch=2)).forward()


def cut_short():
    write_digits(count=500)
    os.truncate("digits/data.mdb", 20_000)


@pytest.mark.parametrize(
    ("prepare", "message"),
    [
        (lambda: None, "cannot find 'digits'"),
        (lambda: Path("digits").mkdir(), "is no LMDB database"),
        (lambda: write("digits/data.mdb", "text" * 5000), "cannot open the database"),
        (database, "is empty"),
        (cut_short, "is cut short"),
        (
            lambda: database(encode_file_record(encode_image(np.ones((1, 2, 2), "u2"), "png"), 0)),
            "its pixels are uint16",
        ),
        (lambda: database(b"\xff\xff"), "not a Caffe Datum"),
        (
            lambda: database(
                pb.Datum(channels=1, height=2, width=2, data=b"x").SerializeToString()
            ),
            "holds 1 values",
        ),
    ],
)
def test_bad_databases(prepare, message):
    prepare()
    with pytest.raises(caffe.CaffeError, match=rf"layer 'data' \(Data\): .*{message}"):
        make_net(data())


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ("crop_size: 7", "does not fit a 7 x 6 image"),
        ("mean_value: [1, 2, 3]", "3 mean values for 2 channels"),
        ('mean_value: 1 mean_file: "m"', "not both"),
        ("force_color: true force_gray: true", "not both"),
        ('mean_file: "m"', "cannot find 'm'"),
    ],
)
def test_bad_transforms(transform, message):
    write_digits()
    with pytest.raises(caffe.CaffeError, match=message):
        make_net(data(transform=transform))


def test_a_database_is_never_overwritten():
    write_digits()
    with pytest.raises(caffe.CaffeError, match="already exists"):
        write_digits()


def test_an_lmdb_that_the_script_still_has_open(monkeypatch, capfd):
    monkeypatch.setattr("pycaffe_lite.data.database._BYTES_PER_RELEASE", 100)
    images, _ = write_digits(count=5)
    with lmdb.open("digits") as own:
        net = make_net(data(batch=3, transform=""))
        net.forward()
        assert own.stat()["entries"] == 5
    np.testing.assert_array_equal(net.forward()["data"], images[[3, 4, 0]])
    assert capfd.readouterr() == ("", "")


@needs_unix("to cut a file that is mapped")
def test_a_cut_lmdb_that_the_script_has_open():
    write_digits(count=500)
    with lmdb.open("digits"):
        os.truncate("digits/data.mdb", Path("digits/data.mdb").stat().st_size // 2)
        with pytest.raises(caffe.CaffeError, match="is cut short"):
            DatabaseReader("digits")


def test_an_lmdb_that_another_program_adds_to():
    database(b"first")
    reader = DatabaseReader("digits")
    adding = "with lmdb.open('digits', 2**26).begin(write=True) as t: t.put(b'1', bytes(2**25))"
    subprocess.run([sys.executable, "-c", f"import lmdb\n{adding}"], check=True)
    assert [len(value) for _, value in reader.read(2)] == [5, 2**25]


REWRITING = """
import lmdb
with lmdb.open("digits", 2**26, sync=False) as environment:
    for version in range(1, 9):
        with environment.begin(write=True) as transaction:
            for key in list(transaction.cursor().iternext(values=False)):
                transaction.put(key, bytes([version]) * 9000)
"""


@pytest.mark.parametrize("lock", ["usable", "unusable"])
def test_an_lmdb_that_is_rewritten_in_the_middle_of_a_read(lock):
    database(*[bytes(9000)] * 9)
    if lock == "unusable":  # Unlike permissions, a folder in the way also stops root.
        Path("digits/lock.mdb").rename("lock")
        Path("digits/lock.mdb").mkdir()
    reader, rewrites = DatabaseReader("digits"), [[sys.executable, "-c", REWRITING]]
    if lock == "unusable":
        Path("digits/lock.mdb").rmdir()

    def rewrite_after_a_value(frame, event, function):
        if event == "c_return" and function.__name__ == "value" and rewrites:
            subprocess.run(rewrites.pop(), check=True)

    sys.setprofile(rewrite_after_a_value)
    try:
        values = [value for _, value in reader.read(8)]
    finally:
        sys.setprofile(None)
    assert not rewrites
    assert values == [bytes([0 if lock == "usable" else 8]) * 9000] * 8


@needs_unix("to cut a file that is mapped")
def test_an_lmdb_that_is_copied_over_while_it_is_read():
    database(*[bytes(9000)] * 9)
    script = "import os; from pycaffe_lite.data.database import DatabaseReader as R\n"
    script += "r = R('digits'); r.read(9); os.truncate('digits/data.mdb', 8192); r.read(9)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "has been cut short since it was opened" in done.stderr


def write_with_sub_databases(records, version=0):
    with lmdb.open("digits", max_dbs=9, lib_version=version) as environment:
        named = [environment.open_db(name) for name in (b"!first", b"3 between", b"meta")]
        with environment.begin(write=True) as transaction:
            transaction.cursor().putmulti(records)
            for sub_database in named:
                transaction.put(b"key", b"value", db=sub_database)


@pytest.mark.parametrize("version", [0, 1])
def test_named_sub_databases_are_passed_over(version):
    records = [(b"%d" % key, bytes([key]) * 48) for key in range(7)]  # As long as their entries.
    write_with_sub_databases(records, version)
    assert list(DatabaseReader("digits")) == records
    assert DatabaseReader("digits").read(16) == (records * 3)[:16]
    assert DatabaseReader("digits").read(7, first=1, step=3) == (records * 3)[1::3]


def test_an_lmdb_of_only_named_sub_databases():
    write_with_sub_databases([])
    with pytest.raises(caffe.CaffeError, match="only the named sub-databases '!first', '3 b"):
        DatabaseReader("digits")


PIXELS = np.arange(4, dtype=np.uint8).reshape(1, 2, 2)


@pytest.mark.parametrize(
    ("tag", "form"), [(b"\x2d", "<f"), (b"\x29", "<d")], ids=["float", "double"]
)
@pytest.mark.parametrize("content", ["bytes", "floats", "encoded"])
def test_the_labels_of_regression_forks(tag, form, content):
    unlabelled = {
        "bytes": encode_record(PIXELS),
        "floats": encode_record(PIXELS / 2),
        "encoded": pb.Datum(data=encode_image(PIXELS, "png"), encoded=True).SerializeToString(),
    }[content]
    labels = [0.25, -1.5, 0, 3e7]
    database(*(unlabelled + tag + struct.pack(form, label) for label in labels))
    assert make_net(data()).forward()["label"].tolist() == labels


@pytest.mark.parametrize(
    "ending",
    [b"\x2d\0\0\x80?" * 2, b"\x28\1\x28\2", b"\x2a\2\1\2", b"\x45\0\0\x80?"],
    ids=["two floats", "two integers", "packed", "field 8"],
)
def test_labels_that_cannot_be_read_are_not_guessed(ending):
    database(encode_record(PIXELS, 1), encode_record(PIXELS) + ending)
    with pytest.raises(caffe.CaffeError, match="record '1': a fork wrote it"):
        make_net(data()).forward()
    only_images = make_net(data(transform="").replace('top: "label"', ""))
    np.testing.assert_array_equal(only_images.forward()["data"], [PIXELS] * 4)
