"""An HDF5 file that grows by a batch at a time, and is whole at every moment.

The HDF5 library cannot grow a file so: it locks out readers, and changes its index in many steps.
So it only writes the headers of plain datasets, and we place their rows, with room to spare. A
batch goes into that room, where no reader looks, and then one write to the file's first page raises
the counts of rows. When the room runs out, a larger file takes this one's place. Windows forbids
that while a reader has it open, and then the rows move to more room at the end of the same file.
"""

import os
import struct
from collections.abc import Iterator, Mapping
from io import BytesIO
from math import prod
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.data.hdf5 import reading, refuse_overwriting_sources
from pycaffe_lite.errors import FileError
from pycaffe_lite.files import FileKeptError, refuse_protected, reporting, staged

_PAGE_BYTES = 4096
_BLOCK_BYTES = 2**24
_FLOAT = np.dtype("<f4")
# From the specification of the format, for version 0 of the superblock.
_FILE_SIZE_AT, _NOWHERE = 40, 2**64 - 1


class GrowingFile:
    def __init__(self, path: Path, rows: int = 0) -> None:
        """The file's first `rows` rows are kept. At 0, the first batch makes it anew."""
        self.path, self.rows = path, rows
        self._layout: _Layout | None = None
        self._inode: int | None = None

    def append(self, arrays: Mapping[str, Array]) -> None:
        """Each array goes to the dataset of its name. All have one number of rows."""
        (count,) = set(map(len, arrays.values()))
        if not self._append_in_place(arrays, self.rows + count):
            self._make_room(arrays, self.rows + count)
        self.rows += count

    def _append_in_place(self, arrays: Mapping[str, Array], end: int) -> bool:
        if (layout := self._layout) is None:
            return False
        refuse_protected(self.path)
        with reporting("write", self.path), self.path.open("r+b") as file:
            if os.fstat(file.fileno()).st_ino != self._inode:
                raise FileError(
                    f"another net or program has replaced {self.path}; each needs a file of its own"
                )
            if not layout.fits(arrays, end) or file.read(_PAGE_BYTES) != layout.header(self.rows):
                return False
            layout.write(file, arrays, self.rows)
            layout.publish(file, end)
        return True

    def _make_room(self, arrays: Mapping[str, Array], end: int) -> None:
        refuse_overwriting_sources(self.path)
        is_ours, self._layout = self._layout is not None, None
        try:
            with staged(self.path) as draft, draft.open("wb") as file:
                layout = self._fill(file, _PAGE_BYTES, arrays, end)
        except FileKeptError:
            if not is_ours:
                raise
            refuse_protected(self.path)
            with reporting("write", self.path), self.path.open("r+b") as file:
                layout = self._fill(file, file.seek(0, os.SEEK_END), arrays, end)
        self._layout = layout

    def _fill(self, file: BinaryIO, at: int, arrays: Mapping[str, Array], end: int) -> "_Layout":
        """Lays out the rows that stay and the new ones, from byte `at` on."""
        layout = _Layout(arrays, capacity=end + end // 2, at=at)
        for name, start, rows in self._kept(arrays) if self.rows else ():
            layout.write(file, {name: rows}, start)
        layout.write(file, arrays, self.rows)
        file.truncate(layout.file_size)
        layout.publish(file, end)
        self._inode = os.fstat(file.fileno()).st_ino
        return layout

    def _kept(self, arrays: Mapping[str, Array]) -> Iterator[tuple[str, int, Array]]:
        """The rows that stay, in blocks, each with its dataset and its place there."""
        import h5py

        # Given an open file, HDF5 takes no lock.
        with reading(str(self.path)), self.path.open("rb") as source, h5py.File(source) as old:
            for name, new in arrays.items():
                shape = getattr(old.get(name), "shape", None) or (0,)
                if shape[0] < self.rows or shape[1:] != new.shape[1:]:
                    raise FileError(f"it has no {self.rows} rows of '{name}' to add {new.shape} to")
                step = max(1, _BLOCK_BYTES // new[0].nbytes)
                for start in range(0, self.rows, step):
                    yield name, start, old[name][start : min(start + step, self.rows)]


class _Dataset(NamedTuple):
    row_shape: Shape
    row_bytes: int
    start: int
    """Where its rows are in the file. The next two are offsets of fields in the first page."""
    shape_at: int
    storage_at: int


class _Layout:
    """Datasets with room for `capacity` rows, all described in the file's first page."""

    def __init__(self, arrays: Mapping[str, Array], capacity: int, at: int) -> None:
        import h5py

        shapes = {name: (capacity, *rows.shape[1:]) for name, rows in arrays.items()}
        with h5py.File(image := BytesIO(), "w", libver="earliest") as file:  # It has no checksums.
            made = [file.create_dataset(name, shape, _FLOAT) for name, shape in shapes.items()]
            headers = [h5py.h5o.get_info(dataset.id).addr for dataset in made]
        self._page = page = image.getvalue().ljust(_PAGE_BYTES, b"\0")
        assert len(page) == _PAGE_BYTES
        self._capacity, self._datasets, self.file_size = capacity, dict[str, _Dataset](), at
        for (name, shape), header_at in zip(shapes.items(), headers, strict=True):
            # A dataset's header has its shape and its largest shape, and later its place and size.
            row_bytes = prod(shape[1:]) * _FLOAT.itemsize
            shape_at = page.index(_words(*shape, *shape), header_at)
            storage_at = page.index(_words(_NOWHERE, capacity * row_bytes), shape_at)
            self._datasets[name] = _Dataset(
                shape[1:], row_bytes, self.file_size, shape_at, storage_at
            )
            self.file_size += capacity * row_bytes

    def fits(self, arrays: Mapping[str, Array], end: int) -> bool:
        alike = (self._datasets[name].row_shape == rows.shape[1:] for name, rows in arrays.items())
        return end <= self._capacity and all(alike)

    def header(self, rows: int) -> bytearray:
        page, fields = bytearray(self._page), {_FILE_SIZE_AT: _words(self.file_size)}
        for row_shape, row_bytes, start, shape_at, storage_at in self._datasets.values():
            fields[shape_at] = _words(rows, *row_shape) * 2
            fields[storage_at] = _words(start, rows * row_bytes)
        for at, field in fields.items():
            page[at : at + len(field)] = field
        return page

    def write(self, file: BinaryIO, arrays: Mapping[str, Array], first_row: int) -> None:
        for name, rows in arrays.items():
            file.seek(self._datasets[name].start + first_row * self._datasets[name].row_bytes)
            file.write(np.ascontiguousarray(rows, _FLOAT).data)

    def publish(self, file: BinaryIO, rows: int) -> None:
        """Makes the rows visible, by one write within a page, which a kill cannot cut in two."""
        file.flush()
        file.seek(0)
        file.write(self.header(rows))


def _words(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}Q", *numbers)
