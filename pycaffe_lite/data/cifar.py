"""CIFAR-10's binary files, and their conversion to databases."""

from collections.abc import Iterator
from math import prod
from pathlib import Path

import numpy as np

from pycaffe_lite.data.database import new_database
from pycaffe_lite.data.datum import encode_record
from pycaffe_lite.errors import FileError
from pycaffe_lite.files import StrPath, read_bytes

_SHAPE, _CLASSES, _IMAGES_PER_FILE = (3, 32, 32), 10, 10_000
_TRAIN_FILES = [f"data_batch_{number}.bin" for number in range(1, 6)]
_TEST_FILES = ["test_batch.bin"]


def convert_cifar(folder: StrPath, output: StrPath, backend: str = "lmdb") -> tuple[Path, Path]:
    """Writes the training and the test database in `output`, and returns their paths."""
    train, test = (Path(output, f"cifar10_{part}_{backend}") for part in ("train", "test"))
    with new_database(train, backend) as put_train, new_database(test, backend) as put_test:
        for put, names in ((put_train, _TRAIN_FILES), (put_test, _TEST_FILES)):
            records = (record for name in names for record in _records(Path(folder, name)))
            for number, record in enumerate(records):
                put(b"%05d" % number, record)
    return train, test


def _records(path: Path) -> Iterator[bytes]:
    """Each image is one byte for its label, then its red, green and blue planes."""
    content, row_bytes = np.frombuffer(read_bytes(path), np.uint8), 1 + prod(_SHAPE)
    if len(content) != _IMAGES_PER_FILE * row_bytes or content[::row_bytes].max() >= _CLASSES:
        raise FileError(f"{path} does not hold {_IMAGES_PER_FILE:,} images of binary CIFAR-10")
    for row in content.reshape(-1, row_bytes):
        yield encode_record(row[1:].reshape(_SHAPE), int(row[0]))
