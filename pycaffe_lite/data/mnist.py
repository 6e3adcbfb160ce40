"""MNIST: its idx files, their download, and their conversion to databases."""

import gzip
import hashlib
import io
import zlib
from collections.abc import Callable
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.data import database
from pycaffe_lite.data.datum import encode_record
from pycaffe_lite.errors import FileError
from pycaffe_lite.files import MAX_FILE_BYTES, StrPath, read_bytes
from pycaffe_lite.files import download as download_file
from pycaffe_lite.limits import require_memory

MIRROR = "https://ossci-datasets.s3.amazonaws.com/mnist"
SAMPLE = Path(__file__).parent / "mnist_sample"
"""A folder with the first 10,000 training images and the first 2,000 test images."""

# Of the unpacked files, since mirrors pack them differently.
SHA256 = {
    "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}
_MAX_DOWNLOAD_BYTES = 2**26
_GZIP_MAGIC = b"\x1f\x8b"
_UNSIGNED_BYTES = 0x08


class Digits(NamedTuple):
    images: Array
    """(N, 1, H, W) bytes."""
    labels: Array


def read_folder(folder: StrPath) -> tuple[Digits, Digits]:
    """The training and test sets, from idx files under MNIST's names, gzipped or not."""
    return _sets(lambda name: _read_idx(_find(Path(folder), name)))


def read_pair(images: StrPath, labels: StrPath) -> Digits:
    """One set, from its two idx files, gzipped or not."""
    return _digits(_read_idx(images), _read_idx(labels), f"{images}:")


def download(mirror: str = MIRROR) -> tuple[Digits, Digits]:
    """The training and test sets, checked against MNIST's checksums."""
    return _sets(lambda name: _fetch(f"{mirror.rstrip('/')}/{name}.gz", SHA256[name]))


def database_paths(folder: StrPath) -> tuple[Path, Path]:
    return Path(folder, "mnist_train_lmdb"), Path(folder, "mnist_test_lmdb")


def write_database(digits: Digits, path: StrPath, backend: str = "lmdb") -> None:
    """Writes the records that Caffe's convert_mnist_data would."""
    records = map(encode_record, digits.images, digits.labels.tolist())
    database.write_database(path, ((b"%08d" % n, r) for n, r in enumerate(records)), backend)


def _find(folder: Path, name: str) -> Path:
    spellings = {
        f"{stem}{end}" for stem in (name, name.replace("-idx", ".idx")) for end in ("", ".gz")
    }
    for path in sorted(folder.glob("*")):
        if path.name.lower() in spellings and path.is_file():
            return path
    raise FileError(f"cannot find {name} or {name}.gz in {folder}")


def _read_idx(path: StrPath) -> Array:
    return _parse_idx(read_bytes(path), str(path), MAX_FILE_BYTES)


def _fetch(url: str, sha256: str) -> Array:
    return _parse_idx(download_file(url, _MAX_DOWNLOAD_BYTES), url, _MAX_DOWNLOAD_BYTES, sha256)


def _parse_idx(content: bytes, origin: str, limit: int, sha256: str | None = None) -> Array:
    """Two zero bytes, the item type, the number of axes, a big-endian size for each; the items."""
    packed = io.BytesIO(content)
    stream = gzip.GzipFile(fileobj=packed) if content.startswith(_GZIP_MAGIC) else packed
    try:
        header = stream.read(4)
        if header[:3] != bytes([0, 0, _UNSIGNED_BYTES]) or header[3:] not in (b"\1", b"\3"):
            raise FileError(f"{origin} is not an idx file of bytes, with images or labels")
        sizes = [stream.read(4) for _ in range(header[3])]
        if (count := prod(shape := tuple(map(int.from_bytes, sizes)))) > limit:
            raise FileError(f"{origin} announces {count:,} bytes; the limit is {limit:,}")
        require_memory(count, f"reading {origin}", FileError)
        items = stream.read(count + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise FileError(f"{origin} is damaged or cut short: {error}") from None
    if len(items) != count or not count:
        raise FileError(f"{origin} does not hold the {shape} images or labels it announces")
    if sha256 and hashlib.sha256(b"".join([header, *sizes, items])).hexdigest() != sha256:
        raise FileError(f"{origin} does not have MNIST's checksum")
    return np.frombuffer(items, np.uint8).reshape(shape)


def _sets(read: Callable[[str], Array]) -> tuple[Digits, Digits]:
    train, test = (
        _digits(read(f"{name}-images-idx3-ubyte"), read(f"{name}-labels-idx1-ubyte"), name)
        for name in ("train", "t10k")
    )
    return train, test


def _digits(images: Array, labels: Array, origin: str) -> Digits:
    if images.ndim != 3 or labels.shape != images.shape[:1]:
        raise FileError(f"{origin} images of shape {images.shape} have labels of {labels.shape}")
    return Digits(images[:, None], labels)
