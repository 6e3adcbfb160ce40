"""Weights and solver states in Caffe's HDF5 layouts."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from pycaffe_lite.errors import FileError
from pycaffe_lite.files import StrPath, reporting, staged
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import StoredArray, StoredWeights, decode_array, encode_array

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_OUR_FIELDS = "pycaffe_lite"
"""A data set that Caffe never opens: the bytes of a SolverState without its history."""

LayerArrays = Sequence[tuple[str, Sequence[NDArray[Any]]]]


def is_hdf5(path: StrPath) -> bool:
    with reporting("read", path):
        if not Path(path).is_file():  # A look into a pipe would use up its first bytes.
            return False
        with Path(path).open("rb") as file:
            return file.read(len(_SIGNATURE)) == _SIGNATURE


def read_weights(path: StrPath) -> StoredWeights:
    """From `data/<layer>/<position>`. Caffe stores a shared blob under its first layer only."""
    with _reading(path, "weights") as file:
        paths: list[str] = []
        file["data"].visit(paths.append)  # Caffe nests "a/b" inside "a".
        members = {name: file["data"][name] for name in paths}
        return {
            group.attrs.get("name", name): _numbered_arrays(group)
            for name, group in members.items()
            if _is_group(group)
        }


def write_weights(path: StrPath, sections: Mapping[str, LayerArrays]) -> None:
    """The sections are `data` and, if wanted, `diff`."""
    with _writing(path) as file:
        for section, layers in sections.items():
            for number, (name, arrays) in enumerate(layers):
                # HDF5 takes a name such as "conv1/3x3" for a path, so it goes in an attribute.
                is_plain = "/" not in name and name not in ("", ".")
                key = name if is_plain else f"{number}:{name.replace('/', '_')}"
                group = file.require_group(f"{section}/{key}")
                if not is_plain:
                    group.attrs["name"] = name
                group.update({str(position): array for position, array in enumerate(arrays)})


def read_state(path: StrPath) -> pb.SolverState:
    with _reading(path, "solver state") as file:
        ours = file[_OUR_FIELDS][()].tobytes() if _OUR_FIELDS in file else b""
        state = pb.SolverState.FromString(ours)
        state.iter, state.current_step = (file[key][()].item() for key in ("iter", "current_step"))
        if "learned_net" in file:
            state.learned_net = os.fsdecode(file["learned_net"][()])
        history = _numbered_arrays(file["history"])
        for position in range(len(history)):
            encode_array(state.history.add(), history.pop(position).values)
        return state


def write_state(path: StrPath, state: pb.SolverState) -> None:
    fields = {field.name: value for field, value in state.ListFields() if field.name != "history"}
    name = os.fsencode(state.learned_net)
    with _writing(path) as file:
        file["iter"] = np.array([state.iter], np.int32)
        file["current_step"] = np.array([state.current_step], np.int32)
        file["learned_net"] = np.array(name, f"S{len(name) + 1}")  # Caffe needs a closing zero.
        file[_OUR_FIELDS] = np.frombuffer(pb.SolverState(**fields).SerializeToString(), np.uint8)
        history = file.create_group("history")
        for position, blob in enumerate(state.history):
            history[str(position)] = decode_array(blob, "history").values


def _is_group(member: Any) -> bool:
    return isinstance(member, Mapping)


def _numbered_arrays(group: Any) -> dict[int, StoredArray]:
    return {
        int(key): StoredArray(np.asarray(member, np.float32))
        for key, member in group.items()
        if not _is_group(member)
    }


@contextmanager
def _reading(path: StrPath, kind: str) -> Iterator[Any]:
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    # Any member may be absent, or hold another kind of thing than Caffe puts there.
    except (OSError, RuntimeError, LookupError, AttributeError, TypeError, ValueError, DecodeError):
        raise FileError(
            f"{path} is an HDF5 file, but holds no Caffe {kind}, or is damaged or cut short"
        ) from None


@contextmanager
def _writing(path: StrPath) -> Iterator[Any]:
    import h5py

    # Through a Python file, a full disk is an ordinary OSError.
    with staged(path) as draft, draft.open("w+b") as stream, h5py.File(stream, "w") as file:
        yield file
