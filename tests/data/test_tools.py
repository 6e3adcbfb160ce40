"""Caffe's tools: ours write what its own do, and each program reads the other's files."""

import gzip
from pathlib import Path

import cv2
import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
from pycaffe_lite.data import mnist
from pycaffe_lite.data.database import DatabaseReader, write_database
from pycaffe_lite.data.datum import decode_record, encode_record
from pycaffe_lite.data.mean import compute_mean, read_mean
from pycaffe_lite.schema import messages as pb
from tests.data.samples import write_image_list
from tests.support import assert_close, conv, data, make_net, write, write_digits


def ours(command):
    assert main(command.split()) == 0


def records(path, kind="lmdb"):
    return list(DatabaseReader(path, kind))


def decoded(path, kind="lmdb"):
    found = [(record[0], decode_record(record, path)) for record in records(path, kind)]
    return [(key, sample.image.tolist(), sample.label) for key, sample in found]


@pytest.fixture
def both(real_caffe):
    """Runs a command in each program, with `{}` as "ours" and as "theirs"."""

    def run(command):
        ours(command.replace("{}", "ours"))
        real_caffe.run(*command.replace("{}", "theirs").split())

    return run


@pytest.mark.parametrize("flags", ["", "--gray -resize_height 5 --resize_width=11 --check_size"])
def test_convert_imageset_writes_caffes_bytes(flags, kind, both):
    write_image_list(sizes=[(9, 8), (6, 14)])
    both(f"convert_imageset {flags} --backend {kind} images/ list.txt {{}}")
    assert records("ours", kind) == records("theirs", kind)


@pytest.mark.parametrize(
    "flags", ["--encoded", "-encode_type=bmp", "--encoded --resize_height=4 --resize_width=3"]
)
def test_convert_imageset_encodes_caffes_pixels(flags, both):
    write_image_list()
    both(f"convert_imageset {flags} images/ list.txt {{}}")
    assert pb.Datum.FromString(records("ours")[0][1]).encoded
    assert decoded("ours") == decoded("theirs")


@pytest.mark.parametrize("flags", ["", "--gray"])
def test_encoded_records_decode_to_the_raw_ones(flags):
    write_image_list()
    cv2.imwrite("images/1.png", np.full((2, 2, 3), 30_000, np.uint16))
    ours(f"convert_imageset {flags} images list.txt raw")
    ours(f"convert_imageset {flags} --encoded images list.txt encoded")
    assert decoded("encoded") == decoded("raw")


@pytest.mark.parametrize(
    ("flag", "shuffled"),
    [
        *((flag, True) for flag in ("--shuffle", "-shuffle", "--shuffle=true", "-shuffle=1")),
        *((flag, False) for flag in ("", "--shuffle=False", "--shuffle --noshuffle")),
    ],
)
def test_the_spellings_of_a_switch(flag, shuffled):
    write_image_list()
    caffe.set_random_seed(1)
    ours(f"convert_imageset {flag} images list.txt db")
    keys, _, labels = zip(*decoded("db"), strict=True)
    assert list(keys) == [b"%08d_%d.png" % pair for pair in enumerate(labels)]
    assert sorted(labels) == list(range(7))
    assert (list(labels) != list(range(7))) == shuffled


@pytest.mark.parametrize("flags", ["", "--encoded"])
def test_compute_image_mean_writes_caffes_bytes(flags, kind, both):
    write_image_list()
    ours(f"convert_imageset {flags} --backend={kind} images list.txt db")
    both(f"compute_image_mean --backend={kind} db {{}}.binaryproto")
    assert Path("ours.binaryproto").read_bytes() == Path("theirs.binaryproto").read_bytes()


def test_the_mean_of_each_channel_is_logged(capsys):
    images, _ = write_digits()
    ours("compute_image_mean digits")
    assert f"mean_value channel [1]: {images[:, 1].mean():g}" in capsys.readouterr().err
    ours("compute_image_mean digits mean.binaryproto")
    assert_close(read_mean("mean.binaryproto"), images.mean(axis=0), 1e-7)


def test_a_mean_loses_no_digits():
    values = [2**24, 1, 1, 1, 1, 1, 1, 2]
    images = np.array(values, np.float32).reshape(-1, 1, 1, 1)
    write_database("db", [(b"%d" % key, encode_record(x)) for key, x in enumerate(images)])
    assert compute_mean("db").item() == sum(values) / 8


def test_convert_mnist_data_writes_caffes_bytes(kind, both):
    for part in ("images-idx3", "labels-idx1"):
        packed = (mnist.SAMPLE / f"t10k-{part}-ubyte.gz").read_bytes()
        Path(part[:6]).write_bytes(gzip.decompress(packed))
    both(f"convert_mnist_data images labels {{}} --backend={kind}")
    assert records("ours", kind) == records("theirs", kind)


def test_convert_cifar_data_writes_caffes_bytes(both):
    rows = np.random.RandomState(0).randint(0, 10, (10_000, 3073), np.uint8)
    rows.tofile("test_batch.bin")
    for number in range(1, 6):
        Path(f"data_batch_{number}.bin").hardlink_to("test_batch.bin")
    Path("theirs").mkdir()
    both("convert_cifar_data . {} lmdb")
    for part in ("train", "test"):
        readers = [DatabaseReader(f"{who}/cifar10_{part}_lmdb") for who in ("ours", "theirs")]
        assert all(found == expected for found, expected in zip(*readers, strict=True))


def test_extract_features_equals_caffes(kind, both):
    write_digits()
    make_net(data() + conv("data", "maps", 3)).save("net.caffemodel")
    both(f"extract_features net.caffemodel net.prototxt maps,label {{}}1,{{}}2 7 {kind} CPU")
    assert records("ours2", kind) == records("theirs2", kind)
    (keys, found, _), (their_keys, expected, _) = (
        zip(*decoded(name, kind), strict=True) for name in ("ours1", "theirs1")
    )
    assert keys == their_keys
    assert_close(found, expected, 1e-5)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("convert_imageset images bad.txt db", "bad.txt, line 2: cannot find 'none.png'"),
        ("convert_imageset images list.txt digits", "digits already exists"),
        ("convert_imageset --check_size images list.txt db", "line 2: '1.png': it has shape"),
        ("convert_imageset --resize_width=4 images list.txt db", "both resize_height and"),
        ("convert_imageset --encode_type=xyz images list.txt db", "cannot encode it as 'xyz'"),
        ("compute_image_mean digits digits/data.mdb", "is also an input"),
        ("compute_image_mean mixed mean", "record '00000001_1.png': it has shape (3, 6, 14)"),
        ("convert_mnist_data list.txt list.txt db", "is not an idx file"),
        ("convert_cifar_data . . lmdb", "data_batch_1.bin does not hold 10,000 images"),
        ("extract_features w net.prototxt map db 1 lmdb", "did you mean 'maps'"),
        ("extract_features w net.prototxt maps,data db 1 lmdb", "1 databases for 2 blobs"),
        ("extract_features w net.prototxt maps,data db,./db 1 lmdb", "a database of its own"),
        ("extract_features w net.prototxt maps,data db,digits 1 lmdb", "digits already exists"),
    ],
)
def test_a_mistake_is_named_and_changes_no_file(command, message, capsys):
    write_digits()
    write_image_list(sizes=[(9, 8), (6, 14)])
    ours("convert_imageset images list.txt mixed")
    write("bad.txt", "0.png 0\nnone.png 1")
    write("data_batch_1.bin", "short")
    make_net(data() + conv("data", "maps", 3)).save("w")

    def files():
        paths = [path for path in Path().rglob("*") if path.name != "lock.mdb"]  # Readers sign it.
        return {path: path.is_file() and path.read_bytes() for path in paths}

    before = files()
    assert main(command.split()) == 1
    assert message in capsys.readouterr().err
    assert files() == before
