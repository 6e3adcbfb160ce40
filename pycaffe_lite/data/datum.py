"""Database records as arrays."""

from collections.abc import Sequence
from math import prod

import numpy as np
from google.protobuf.message import DecodeError

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.errors import FileError
from pycaffe_lite.schema import messages as pb

Images = Array
"""(C, H, W) NumPy arrays: stacked if they are alike, in a list if not."""


def decode_records(records: Sequence[bytes]) -> tuple[Images, list[int]]:
    """The images and their labels."""
    try:
        datums = list(map(pb.Datum.FromString, records))
    except DecodeError:
        raise FileError("a record is not a Caffe Datum") from None
    labels = [datum.label for datum in datums]
    pixels = [datum.data for datum in datums]
    shape, *others = {(d.channels, d.height, d.width, d.encoded) for d in datums}
    is_raw = not shape[3] and min(shape[:3]) > 0 and set(map(len, pixels)) == {prod(shape[:3])}
    if is_raw and not others:  # The usual case, with no array made for each record.
        return np.frombuffer(b"".join(pixels), np.uint8).reshape(-1, *shape[:3]), labels
    return [_image(datum) for datum in datums], labels


def _image(datum: pb.Datum) -> Array:
    if datum.encoded:
        raise FileError("records that hold encoded images cannot be read yet")
    shape = (datum.channels, datum.height, datum.width)
    pixels = datum.data
    values = np.frombuffer(pixels, np.uint8) if pixels else np.asarray(datum.float_data, np.float32)
    if min(shape) <= 0 or len(values) != prod(shape):
        raise FileError(f"a record of shape {shape} holds {len(values)} values")
    return values.reshape(shape)


def encode_record(image: Array, label: int) -> bytes:
    """From (C, H, W) bytes."""
    channels, height, width = image.shape
    datum = pb.Datum(channels=channels, height=height, width=width, label=label)
    datum.data = image.tobytes()
    return bytes(datum.SerializeToString())
