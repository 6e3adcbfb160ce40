"""Binary protobuf files, and the arrays inside them."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError, EncodeError
from numpy.typing import NDArray

from pycaffe_lite.errors import FileError, locating
from pycaffe_lite.files import MAX_FILE_BYTES, StrPath, as_text, read_bytes, reporting, staged
from pycaffe_lite.limits import check_shape, require_memory
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema import seal
from pycaffe_lite.schema.upgrade import read_volume, upgrade_net

BLOB_LAYOUTS: list[Callable[[pb.BlobProto], NDArray[Any] | None]] = []
"""The dialects' functions, which look for a blob's values where BVLC's fields have none."""


@dataclass(frozen=True)
class StoredArray:
    """An array from a file. Old files give every array four or five axes, as `padded` records."""

    values: NDArray[np.float32]
    padded: bool = False

    def fits(self, shape: tuple[int, ...]) -> bool:
        leading_ones = (1,) * (self.values.ndim - len(shape)) if self.padded else ()
        return self.values.shape == leading_ones + shape


StoredWeights = dict[str, dict[int, StoredArray]]
"""Each layer's arrays, by its name and their positions."""


def read_message(path: StrPath, message: Any, kind: str) -> Any:
    content = seal.unsealed(read_bytes(path), path)
    # Protobuf reports a lack of memory as a damaged file.
    require_memory(len(content), f"decoding {path}", FileError)
    try:
        message.ParseFromString(content)
    except DecodeError:
        raise FileError(f"{path} is not a {kind}, or is damaged or cut short") from None
    return message


def read_binary_net(path: StrPath) -> pb.NetParameter:
    """A .caffemodel with all its settings, upgraded."""
    net = read_message(path, pb.NetParameter(), "caffemodel")
    upgrade_net(net, str(path))
    if not net.layer or not net.IsInitialized():
        raise FileError(f"{path} is empty, or not a caffemodel in BVLC Caffe's schema")
    return net


def write_message(path: StrPath, message: Any, pair: int = 0) -> None:
    """Weights and states get a seal, with the mark that the two files of a snapshot share."""
    too_large = FileError(f"cannot write {path}: a protobuf file holds at most 2 GB; use HDF5")
    try:
        content = message.SerializeToString()
    except EncodeError:
        raise too_large from None
    if seal.SEAL_BYTES + len(content) > MAX_FILE_BYTES:
        raise too_large
    with staged(path) as draft, draft.open("wb") as file:
        if isinstance(message, pb.NetParameter | pb.SolverState):
            file.write(seal.seal_for(content, pair))
        file.write(content)


def read_pair_mark(path: StrPath) -> int:
    with reporting("read", path), Path(path).open("rb") as file:
        return seal.pair_mark(file.read(seal.SEAL_BYTES))


def decode_array(blob: pb.BlobProto, origin: str) -> StoredArray:
    with locating(origin):
        if (volume := read_volume(blob)) is not None:
            return StoredArray(volume, padded=True)
    padded = any(blob.HasField(axis) for axis in ("num", "channels", "height", "width"))
    shape = (blob.num, blob.channels, blob.height, blob.width) if padded else tuple(blob.shape.dim)
    with locating(origin):
        check_shape(shape, FileError)
        others = (found for layout in BLOB_LAYOUTS if (found := layout(blob)) is not None)
        numbers = blob.double_data or blob.data or next(others, ())
    if len(numbers) != prod(shape):
        raise FileError(f"{origin}: a blob of shape {shape} holds {len(numbers)} values")
    return StoredArray(as_floats(numbers).reshape(shape), padded)


def as_floats(numbers: Any) -> NDArray[np.float32]:
    with np.errstate(all="ignore"):  # A double that is too large becomes ∞, as in Caffe.
        return np.asarray(numbers, np.float32)


def encode_array(blob: pb.BlobProto, data: NDArray[Any], diff: NDArray[Any] | None = None) -> None:
    """Fills an empty `blob`."""
    blob.shape.dim.extend(data.shape)
    packed = pb.PackedBlob(data=data.astype("<f4", copy=False).tobytes())
    if diff is not None:
        packed.diff = diff.astype("<f4", copy=False).tobytes()
    blob.MergeFromString(packed.SerializeToString())


def read_weights(path: StrPath) -> StoredWeights:
    """From a .caffemodel of any age."""
    net = read_message(path, pb.StoredNet(), "caffemodel")
    weights: StoredWeights = {}
    for layer in [*net.layer, *(old.layer if old.HasField("layer") else old for old in net.layers)]:
        name = as_text(layer.name) if isinstance(layer.name, bytes) else layer.name
        arrays = (decode_array(blob, f"{path}: layer '{name}'") for blob in layer.blobs)
        weights[name] = dict(enumerate(arrays)) or weights.get(name, {})
    return weights
