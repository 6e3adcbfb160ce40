"""The mean image of a database, and the .binaryproto file that holds it."""

from functools import partial

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.data.database import DatabaseReader
from pycaffe_lite.data.datum import decode_record, is_encoded
from pycaffe_lite.data.prefetch import load_each
from pycaffe_lite.errors import FileError
from pycaffe_lite.files import StrPath
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import decode_array, encode_array, read_message, write_message


def compute_mean(database: StrPath, backend: str = "lmdb") -> Array:
    """A (C, H, W) array of floats."""
    reader = DatabaseReader(database, backend)
    decode = partial(decode_record, database=reader.path)
    # In single precision, a sum of bytes would lose digits after 66,000 images.
    total, count = np.zeros(decode(reader.first).image.shape, np.float64), 0
    samples = load_each(decode, reader) if is_encoded(reader.first) else map(decode, reader)
    for image, _, origin in samples:
        if image.shape != total.shape:
            raise FileError(f"{origin}: it has shape {image.shape}, but the first {total.shape}")
        total += image
        count += 1
    return (total / count).astype(np.float32)


def read_mean(path: StrPath) -> Array:
    mean = decode_array(read_message(path, pb.BlobProto(), "mean file"), str(path)).values
    return mean[0] if mean.ndim >= 4 and len(mean) == 1 else mean


def write_mean(path: StrPath, mean: Array) -> None:
    """With the four old size fields, as Caffe writes it and as scripts expect."""
    channels, height, width = mean.shape
    blob = pb.BlobProto(num=1, channels=channels, height=height, width=width)
    encode_array(blob, mean)
    blob.ClearField("shape")
    write_message(path, blob)
