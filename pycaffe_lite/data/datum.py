"""Database records as arrays."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from pathlib import Path

import numpy as np
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.data.database import Record
from pycaffe_lite.data.images import Sample, decode_image
from pycaffe_lite.errors import FileError, locating
from pycaffe_lite.schema import messages as pb

# `float_data` is not packed: on the wire, each value follows a tag for field 6 and 32 bits.
_TAGGED_FLOAT = np.dtype([("tag", "u1"), ("value", "<f4")])
_FLOAT_DATA_TAG = 6 << 3 | 5
_LABEL_FIELD = 5
_FLOATS_BY_WIRE_TYPE = {5: 4, 1: 8}
"""The size in bytes of the float that each of those wire types holds."""


def decode_record(record: Record, database: Path, color: bool | None = None) -> Sample:
    """`color` applies to encoded images only."""
    origin = f"{database}, record {record[0].decode(errors='replace')!r}"
    with locating(origin):
        datum = _parse(record[1])
        image = decode_image(datum.data, color, origin) if datum.encoded else _raw_image(datum)
        if datum.encoded and image.dtype != np.uint8:
            raise FileError(f"its pixels are {image.dtype}; force_color or force_gray gives bytes")
    return Sample(image, _label(datum, record[1]), origin)


def decode_alike(records: Sequence[Record]) -> tuple[Array, list[float | None]] | None:
    """The usual batch, raw bytes of one shape, with only its first record parsed; else None.

    Such records are one header, then their pixels, then a label.
    """
    values = [value for _, value in records]
    try:
        first = pb.Datum.FromString(values[0])
        shape, pixels = (first.channels, first.height, first.width), first.data
        unlabelled = pb.Datum(channels=shape[0], height=shape[1], width=shape[2], data=pixels)
        end = unlabelled.ByteSize()
        start = end - len(pixels)
        if (
            min(shape) <= 0
            or len(pixels) != prod(shape)
            or {value[:start] for value in values} != {unlabelled.SerializeToString()[:start]}
            or min(map(len, values)) < end
        ):
            return None
        labels = [_only_label(value[end:]) for value in values]
    except DecodeError:
        return None
    if None in labels:  # `decode_record` will give an error that names the record.
        return None
    images = np.frombuffer(b"".join([value[start:end] for value in values]), np.uint8)
    return images.reshape(-1, *shape), labels


def is_encoded(record: Record) -> bool:
    return bool(_parse(record[1]).encoded)


def encode_record(image: Array, label: int | None = None, **fields: object) -> bytes:
    """From a (C, H, W) array. Bytes stay bytes, and other numbers become floats."""
    channels, height, width = image.shape
    datum = pb.Datum(channels=channels, height=height, width=width, label=label, **fields)
    if image.dtype == np.uint8:
        datum.data = image.tobytes()
        return bytes(datum.SerializeToString())
    floats = np.empty(image.size, _TAGGED_FLOAT)
    floats["tag"], floats["value"] = _FLOAT_DATA_TAG, image.ravel()
    return bytes(datum.SerializeToString() + floats.tobytes())


def encode_file_record(content: bytes, label: int) -> bytes:
    """From the bytes of an image file."""
    return bytes(pb.Datum(data=content, label=label, encoded=True).SerializeToString())


def _parse(value: bytes) -> pb.Datum:
    try:
        return pb.Datum.FromString(value)
    except DecodeError:
        raise FileError("it is not a Caffe Datum") from None


@lru_cache(maxsize=1024)
def _only_label(ending: bytes) -> float | None:
    datum = pb.Datum.FromString(ending)
    if datum.encoded or any(
        field.name not in ("label", "encoded") for field, _ in datum.ListFields()
    ):
        raise DecodeError("the pixels are followed by more than a label")
    return _label(datum, ending)


def _label(datum: pb.Datum, value: bytes) -> float | None:
    """None if the record has several labels, or has none but may keep it in an unknown field.

    Forks for regression make the label a float, and protobuf then sets that field aside.
    """
    unknown = UnknownFieldSet(datum)
    if not len(unknown) and datum.ByteSize() >= len(value):  # Else it may have two labels.
        return int(datum.label)
    fields = UnknownFieldSet(Empty.FromString(value))
    labels = [fields[i] for i in range(len(fields)) if fields[i].field_number == _LABEL_FIELD]
    if len(labels) != 1:
        return None if labels or len(unknown) else 0
    if size := _FLOATS_BY_WIRE_TYPE.get(labels[0].wire_type):
        return float(np.array(labels[0].data, f"u{size}").view(f"f{size}"))
    return int(datum.label) if datum.HasField("label") else None


def _raw_image(datum: pb.Datum) -> Array:
    shape = (datum.channels, datum.height, datum.width)
    pixels = datum.data
    values = np.frombuffer(pixels, np.uint8) if pixels else np.array(datum.float_data, np.float32)
    if min(shape) <= 0 or len(values) != prod(shape):
        raise FileError(f"it has shape {shape}, but holds {len(values)} values")
    return values.reshape(shape)
