import gzip
import hashlib
import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest

from pycaffe_lite.cli.main import main
from pycaffe_lite.data import mnist
from pycaffe_lite.data.database import DatabaseReader
from pycaffe_lite.errors import FileError


@contextmanager
def serving(folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def unpacked(folder, name):
    return gzip.decompress((folder / f"{name}.gz").read_bytes())


def test_download(monkeypatch, capsys):
    for name in mnist.SHA256:
        digest = hashlib.sha256(unpacked(mnist.SAMPLE, name)).hexdigest()
        monkeypatch.setitem(mnist.SHA256, name, digest)
    with serving(mnist.SAMPLE) as url:
        assert main(["data", "mnist", "--mirror", url]) == 0
        assert f"2,000 images to {Path('data/mnist/mnist_test_lmdb')}" in capsys.readouterr().out
        assert main(["data", "mnist", "--mirror", url]) == 1
        assert "already exists" in capsys.readouterr().err


@pytest.mark.parametrize(("path", "message"), [("", "MNIST's checksum"), ("/absent", "404")])
def test_a_bad_download_writes_nothing(path, message, capsys):
    with serving(mnist.SAMPLE) as url:
        assert main(["data", "mnist", "--mirror", url + path]) == 1
    assert message in capsys.readouterr().err
    assert not list(Path().iterdir())


def test_all_of_mnist_downloads_to_the_database_that_caffe_makes(mnist_dir, real_caffe):
    with serving(mnist_dir) as url:
        assert main(["data", "mnist", "--mirror", url, "--output", "ours"]) == 0
    files = ["t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"]
    for name in files:
        Path(name).write_bytes(unpacked(mnist_dir, name))
    real_caffe.run("convert_mnist_data", *files, "theirs")
    ours, theirs = DatabaseReader(Path("ours/mnist_test_lmdb")), DatabaseReader(Path("theirs"))
    assert ours.read(10_005) == theirs.read(10_005)


def test_the_sample_is_the_start_of_mnist(mnist_dir):
    assert sum(path.stat().st_size for path in mnist.SAMPLE.iterdir()) <= 2_000_000
    for part, whole in zip(
        mnist.read_folder(mnist.SAMPLE), mnist.read_folder(mnist_dir), strict=True
    ):
        np.testing.assert_array_equal(part.images, whole.images[: len(part.images)])
        np.testing.assert_array_equal(part.labels, whole.labels[: len(part.labels)])


def test_files_unpacked_and_renamed_as_other_tools_leave_them():
    for name in mnist.SHA256:
        Path(name.replace("-idx", ".idx").upper()).write_bytes(unpacked(mnist.SAMPLE, name))
    np.testing.assert_equal(mnist.read_folder("."), mnist.read_folder(mnist.SAMPLE))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-20], "cut short"),
        (lambda content: gzip.decompress(content)[:-1], r"does not hold the \(2000,\)"),
        (lambda content: b"<html>", "not an idx file"),
    ],
)
def test_damaged_files(damage, message):
    labels = shutil.copytree(mnist.SAMPLE, Path("copy")) / "t10k-labels-idx1-ubyte.gz"
    labels.write_bytes(damage(labels.read_bytes()))
    with pytest.raises(FileError, match=message):
        mnist.read_folder("copy")
