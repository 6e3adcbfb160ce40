"""An HDF5 file that grows by a batch at a time."""

import os
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.data.hdf5 import refuse_overwriting_sources
from pycaffe_lite.errors import FileError
from pycaffe_lite.files import reporting, write_bytes

_CHUNK_BYTES = 2**16
_SLACK_BYTES = 2 * _CHUNK_BYTES
"""For a chunk that is partly used, and for the index of chunks."""


def write_rows(path: Path, arrays: Mapping[str, Array], start: int) -> None:
    """Keeps the first `start` rows of each dataset, and puts its array after them.

    At 0 the file is made anew. It is closed between batches, so that others can read it.
    """
    import h5py

    if start == 0:
        refuse_overwriting_sources(path)
        with h5py.File(content := BytesIO(), "w") as file:
            for name, rows in arrays.items():
                chunk = (max(1, _CHUNK_BYTES // rows[0].nbytes), *rows.shape[1:])
                file.create_dataset(name, data=rows, maxshape=(None, *chunk[1:]), chunks=chunk)
        write_bytes(path, content.getvalue())
        return
    _reserve(path, sum(rows.nbytes + rows.nbytes // 100 + _SLACK_BYTES for rows in arrays.values()))
    with reporting("write", path), h5py.File(path, "r+") as file:
        for name, rows in arrays.items():
            found = file.get(name)
            if getattr(found, "maxshape", None) != (None, *rows.shape[1:]) or len(found) < start:
                raise FileError(f"{path} has no {start} rows of '{name}' to add {rows.shape} to")
        for name, rows in arrays.items():
            file[name].resize(start + len(rows), axis=0)
            file[name][start:] = rows


def _reserve(path: Path, size: int) -> None:
    """A full disk would ruin the file. HDF5 writes over these zeros, and cuts off the rest."""
    with reporting("write", path), path.open("r+b") as file:
        file.seek(0, os.SEEK_END)
        file.write(bytes(size))
