"""Blobs that hold their values as bytes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycaffe_lite.errors import FileError
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import BLOB_LAYOUTS

_TYPES_BY_CODE = {0: "<f8", 1: "<f4", 2: "<f2"}


def raw_numbers(blob: pb.BlobProto) -> NDArray[Any] | None:
    """BlobProto keeps these fields without knowing them, so its bytes are parsed again."""
    raw = pb.RawBlob.FromString(blob.SerializeToString())
    if not raw.raw_data:
        return None
    if raw.raw_data_type not in _TYPES_BY_CODE:
        raise FileError("a blob's raw_data holds no floating-point numbers")
    content, dtype = raw.raw_data, np.dtype(_TYPES_BY_CODE[raw.raw_data_type])
    return np.frombuffer(content, dtype, len(content) // dtype.itemsize)


BLOB_LAYOUTS.append(raw_numbers)
