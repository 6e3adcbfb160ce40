"""Weights and solver states in Caffe's HDF5 layouts."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from pycaffe_lite.errors import FileError, locating
from pycaffe_lite.files import StrPath, as_bytes, as_path, as_text, reporting, write_bytes
from pycaffe_lite.limits import MAX_NESTING
from pycaffe_lite.schema import binary
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import (
    StoredArray,
    StoredWeights,
    as_floats,
    decode_array,
    encode_array,
)
from pycaffe_lite.schema.hdf5_arrays import (
    FORMAT_WITH_CHECKSUMS,
    check_sizes,
    read_array,
    write_array,
)

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_OUR_FIELDS = "pycaffe_lite"
"""A data set that Caffe never opens: the bytes of a SolverState without its history."""
_PAIR_MARK = "pycaffe_lite_pair"
_COUNTERS = ("iter", "current_step")

LayerArrays = Sequence[tuple[str, Sequence[NDArray[Any]]]]


def is_hdf5(path: StrPath) -> bool:
    with reporting("read", path):
        if not Path(path).is_file():  # A look into a pipe would use up its first bytes.
            return False
        with Path(path).open("rb") as file:
            return file.read(len(_SIGNATURE)) == _SIGNATURE


def read_any_weights(path: StrPath) -> StoredWeights:
    """From HDF5 or a .caffemodel, whichever the file's content is."""
    return read_weights(path) if is_hdf5(path) else binary.read_weights(path)


def read_weights(path: StrPath) -> StoredWeights:
    """From `data/<layer>/<position>`. Caffe stores a shared blob under its first layer only."""
    with _reading(path, "weights") as file:
        return {
            _layer_name(group, key): _numbered_arrays(group)
            for key, group in _members(file["data"]).items()  # Caffe nests "a/b" inside "a".
            if _is_group(group)
        }


def write_weights(path: StrPath, sections: Mapping[str, LayerArrays], pair: int = 0) -> None:
    """The sections are `data` and, if wanted, `diff`."""
    with _writing(path, pair) as file:
        for section, layers in sections.items():
            for number, (name, arrays) in enumerate(layers):
                # HDF5 takes a name such as "conv1/3x3" for a path, so it goes in an attribute.
                key = re.sub(r"[/\0]|^\.?$", "_", name)
                group = file.require_group(f"{section}/{f'{number}:' * (key != name)}{key}")
                if key != name:
                    group.attrs["name"] = np.bytes_(name.encode())
                for position, array in enumerate(arrays):
                    write_array(group, str(position), array)


def read_state(path: StrPath) -> pb.SolverState:
    with _reading(path, "solver state") as file:
        ours = read_array(file[_OUR_FIELDS]).tobytes() if _OUR_FIELDS in file else b""
        state = pb.SolverState.FromString(ours)
        for key in _COUNTERS:
            setattr(state, key, read_array(file[key]).item())
        if "learned_net" in file:
            state.learned_net = as_path(read_array(file["learned_net"]).item())
        history = _numbered_arrays(file["history"])
        for position in range(len(history)):
            encode_array(state.history.add(), history.pop(position).values)
        return state


def write_state(path: StrPath, state: pb.SolverState, pair: int = 0) -> None:
    fields = {field.name: value for field, value in state.ListFields() if field.name != "history"}
    ours, name = pb.SolverState(**fields).SerializeToString(), os.fsencode(state.learned_net)
    with _writing(path, pair) as file:
        for key in _COUNTERS:
            write_array(file, key, np.array([getattr(state, key)], np.int32))
        write_array(file, "learned_net", np.array(name, f"S{len(name) + 1}"))  # With a final zero.
        write_array(file, _OUR_FIELDS, np.frombuffer(ours, np.uint8))
        history = file.create_group("history")
        for position, blob in enumerate(state.history):
            write_array(history, str(position), decode_array(blob, "history").values)


def read_pair_mark(path: StrPath) -> int:
    with _reading(path, "snapshot") as file:
        return int(file.attrs.get(_PAIR_MARK, 0))


def _is_group(member: Any) -> bool:
    return isinstance(member, Mapping)


def _members(group: Any) -> dict[str, Any]:
    """All that lies below a group, once it is known to fit in memory."""
    members = {}

    def add(key: str, member: Any) -> None:
        key = _text(key)
        if key.count("/") >= MAX_NESTING:
            raise FileError(f"its groups are nested more than {MAX_NESTING} deep")
        members[key] = member

    group.visititems(add)
    check_sizes([member for member in members.values() if not _is_group(member)])
    return members


def _layer_name(group: Any, key: str) -> str:
    return _text(group.attrs.get("name", key))


def _text(name: str | bytes) -> str:
    """h5py gives a name that is not UTF-8 as bytes, or as text with those bytes escaped."""
    return as_text(name if isinstance(name, bytes) else as_bytes(name))


def _numbered_arrays(group: Any) -> dict[int, StoredArray]:
    # `items` would pass over a member that is too damaged to open.
    datasets = {int(key): group[key] for key in group if not _is_group(group[key])}
    check_sizes(datasets.values())
    return {n: StoredArray(as_floats(read_array(dataset))) for n, dataset in datasets.items()}


@contextmanager
def _reading(path: StrPath, kind: str) -> Iterator[Any]:
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file, locating(path):
            yield file
    except FileError:
        raise
    # Any member may be absent, or hold another kind of thing than Caffe puts there.
    except (OSError, RuntimeError, LookupError, AttributeError, TypeError, ValueError, DecodeError):
        raise FileError(
            f"{path} is an HDF5 file, but holds no Caffe {kind}, or is damaged or cut short"
        ) from None


@contextmanager
def _writing(path: StrPath, pair: int) -> Iterator[Any]:
    import h5py

    # In memory first: on a full disk, h5py loses some errors, and may crash the process.
    with h5py.File(content := BytesIO(), "w", libver=FORMAT_WITH_CHECKSUMS) as file:
        if pair:
            file.attrs[_PAIR_MARK] = np.uint32(pair)
        yield file
    write_bytes(path, content.getvalue())
