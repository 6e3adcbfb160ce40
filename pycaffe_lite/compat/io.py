"""Images, preprocessing, and conversions between arrays and Caffe's messages."""

from collections.abc import Iterable, Sequence
from math import prod

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.compat.images import load_image, oversample, resize_image
from pycaffe_lite.compat.transformer import Transformer
from pycaffe_lite.data.datum import encode_record
from pycaffe_lite.data.images import decode_image
from pycaffe_lite.errors import ArrayError
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.schema.binary import encode_array
from pycaffe_lite.schema.upgrade import read_volume

__all__ = [
    "Transformer",
    "array_to_blobproto",
    "array_to_datum",
    "arraylist_to_blobprotovector_str",
    "blobproto_to_array",
    "blobprotovector_str_to_arraylist",
    "caffe_pb2",
    "datum_to_array",
    "load_image",
    "oversample",
    "resize_image",
]


def blobproto_to_array(blob: caffe_pb2.BlobProto, return_diff: bool = False) -> Array:
    """Its values or its gradients, as float64."""
    if not return_diff and (volume := read_volume(blob)) is not None:
        return volume.astype(np.float64)
    old_axes = ("num", "channels", "height", "width")
    is_old = any(map(blob.HasField, old_axes))
    shape = [getattr(blob, axis) for axis in old_axes] if is_old else blob.shape.dim
    values = (blob.diff or blob.double_diff) if return_diff else (blob.data or blob.double_data)
    return _shaped(np.array(values, np.float64), shape)


def array_to_blobproto(arr: Array, diff: Array | None = None) -> caffe_pb2.BlobProto:
    if diff is not None and np.size(diff) != np.size(arr):
        raise ArrayError(f"the values have shape {np.shape(arr)}, but the diff {np.shape(diff)}")
    blob = caffe_pb2.BlobProto()
    encode_array(blob, np.asarray(arr), None if diff is None else np.asarray(diff))
    return blob


def arraylist_to_blobprotovector_str(arraylist: Iterable[Array]) -> bytes:
    vector = caffe_pb2.BlobProtoVector(blobs=map(array_to_blobproto, arraylist))
    return bytes(vector.SerializeToString())


def blobprotovector_str_to_arraylist(str: bytes) -> list[Array]:
    return list(map(blobproto_to_array, caffe_pb2.BlobProtoVector.FromString(str).blobs))


def array_to_datum(arr: Array, label: int | None = None) -> caffe_pb2.Datum:
    """From a (C, H, W) array. Bytes stay bytes, and other numbers become floats."""
    if np.ndim(arr) != 3:
        raise ArrayError(f"a Datum holds a (C, H, W) array, not one of shape {np.shape(arr)}")
    number = None if label is None else np.asarray(label).item()
    if number is not None and not (isinstance(number, int | float) and number % 1 == 0):
        raise ArrayError(f"a Datum's label is a whole number, not {label!r}")
    whole = None if number is None else int(number)
    return caffe_pb2.Datum.FromString(encode_record(np.asarray(arr), whole))


def datum_to_array(datum: caffe_pb2.Datum) -> Array:
    """(C, H, W), as bytes or float64. An encoded image is decoded, to blue, green, red."""
    pixels, shape = datum.data, (datum.channels, datum.height, datum.width)
    if pixels and len(pixels) != prod(shape) and getattr(datum, "encoded", False):
        return decode_image(pixels).copy()
    values = np.frombuffer(pixels, np.uint8).copy() if pixels else np.array(datum.float_data, float)
    return _shaped(values, shape)


def _shaped(values: Array, shape: Sequence[int]) -> Array:
    try:
        return values.reshape(tuple(shape))
    except ValueError:
        found = f"the message has shape {tuple(shape)}, but holds {len(values)} values"
        raise ArrayError(found) from None
