"""An HDF5 file that grows by a batch at a time."""

from collections.abc import Mapping
from pathlib import Path

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.data.hdf5 import refuse_overwriting_sources
from pycaffe_lite.errors import FileError
from pycaffe_lite.files import reporting, staged

_CHUNK_BYTES = 2**16


def write_rows(path: Path, arrays: Mapping[str, Array], start: int) -> None:
    """Keeps the first `start` rows of each dataset, and puts its array after them.

    At 0 the file is made anew. It is closed between batches, so that others can read it.
    """
    import h5py

    if start == 0:
        refuse_overwriting_sources(path)
        with staged(path) as draft, h5py.File(draft, "w") as file:
            for name, rows in arrays.items():
                chunk = (max(1, _CHUNK_BYTES // rows[0].nbytes), *rows.shape[1:])
                file.create_dataset(name, data=rows, maxshape=(None, *chunk[1:]), chunks=chunk)
        return
    with reporting("write", path), h5py.File(path, "r+") as file:
        for name, rows in arrays.items():
            found = file.get(name)
            if getattr(found, "maxshape", None) != (None, *rows.shape[1:]) or len(found) < start:
                raise FileError(f"{path} has no {start} rows of '{name}' to add {rows.shape} to")
        for name, rows in arrays.items():
            file[name].resize(start + len(rows), axis=0)
            file[name][start:] = rows
