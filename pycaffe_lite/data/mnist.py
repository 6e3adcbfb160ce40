"""MNIST: its idx files, their download, and their conversion to databases."""

import gzip
import hashlib
import io
import zlib
from http.client import HTTPException
from math import prod
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

import numpy as np

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.data import database
from pycaffe_lite.data.datum import encode_record
from pycaffe_lite.errors import FileError
from pycaffe_lite.files import MAX_FILE_BYTES, StrPath, read_bytes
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
_TIMEOUT_SECONDS = 60
_GZIP_MAGIC = b"\x1f\x8b"
_UNSIGNED_BYTES = 0x08


class Digits(NamedTuple):
    images: Array
    """(N, 1, H, W) bytes."""
    labels: Array


def read_folder(folder: StrPath) -> tuple[Digits, Digits]:
    """The training and test sets, from idx files under MNIST's names, gzipped or not."""
    return _sets({name: _read_file(Path(folder), name) for name in SHA256})


def read_pair(images: StrPath, labels: StrPath) -> Digits:
    """One set, from its two idx files, gzipped or not."""
    return _digits(_read_idx(images), _read_idx(labels), f"{images}:")


def download(mirror: str = MIRROR) -> tuple[Digits, Digits]:
    """The training and test sets, checked against MNIST's checksums."""
    return _sets({name: _fetch(f"{mirror.rstrip('/')}/{name}.gz", name) for name in SHA256})


def database_paths(folder: StrPath) -> tuple[Path, Path]:
    return Path(folder, "mnist_train_lmdb"), Path(folder, "mnist_test_lmdb")


def write_database(digits: Digits, path: StrPath, backend: str = "lmdb") -> None:
    """Writes the records that Caffe's convert_mnist_data would."""
    records = map(encode_record, digits.images, digits.labels.tolist())
    database.write_database(path, ((b"%08d" % n, r) for n, r in enumerate(records)), backend)


def _read_file(folder: Path, name: str) -> Array:
    spellings = {
        f"{stem}{end}" for stem in (name, name.replace("-idx", ".idx")) for end in ("", ".gz")
    }
    for path in sorted(folder.glob("*")):
        if path.name.lower() in spellings and path.is_file():
            return _read_idx(path)
    raise FileError(f"cannot find {name} or {name}.gz in {folder}")


def _read_idx(path: StrPath) -> Array:
    return _as_array(*_unpack_idx(read_bytes(path), str(path), MAX_FILE_BYTES))


def _fetch(url: str, name: str) -> Array:
    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content = response.read(_MAX_DOWNLOAD_BYTES)
    except (OSError, HTTPException, ValueError) as error:
        raise FileError(f"cannot download {url}: {error}") from None
    header, items = _unpack_idx(content, url, _MAX_DOWNLOAD_BYTES)
    if hashlib.sha256(header + items).hexdigest() != SHA256[name]:
        raise FileError(f"{url} does not have MNIST's checksum")
    return _as_array(header, items)


def _unpack_idx(content: bytes, origin: str, limit: int) -> tuple[bytes, bytes]:
    """Two zero bytes, the item type, the number of axes, a big-endian size for each; the items."""
    packed = io.BytesIO(content)
    stream = gzip.GzipFile(fileobj=packed) if content.startswith(_GZIP_MAGIC) else packed
    try:
        header = stream.read(4)
        if header[:3] != bytes([0, 0, _UNSIGNED_BYTES]) or header[3:] not in (b"\1", b"\3"):
            raise FileError(f"{origin} is not an idx file of bytes, with images or labels")
        header += stream.read(4 * header[3])
        if (count := prod(shape := _shape(header))) > limit:
            raise FileError(f"{origin} announces {count:,} bytes; the limit is {limit:,}")
        require_memory(count, f"reading {origin}", FileError)
        items = stream.read(count + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise FileError(f"{origin} is damaged or cut short: {error}") from None
    if len(items) != count or not count:
        raise FileError(f"{origin} does not hold the {shape} images or labels it announces")
    return header, items


def _shape(header: bytes) -> Shape:
    return tuple(int.from_bytes(header[4 * axis :][4:8]) for axis in range(header[3]))


def _as_array(header: bytes, items: bytes) -> Array:
    return np.frombuffer(items, np.uint8).reshape(_shape(header))


def _sets(arrays: dict[str, Array]) -> tuple[Digits, Digits]:
    train, test = (
        _digits(arrays[f"{name}-images-idx3-ubyte"], arrays[f"{name}-labels-idx1-ubyte"], name)
        for name in ("train", "t10k")
    )
    return train, test


def _digits(images: Array, labels: Array, origin: str) -> Digits:
    if images.ndim != 3 or labels.shape != images.shape[:1]:
        raise FileError(f"{origin} images of shape {images.shape} have labels of {labels.shape}")
    return Digits(images[:, None], labels)
