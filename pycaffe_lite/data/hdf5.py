"""Rows of HDF5 datasets, read a block at a time."""

import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.core.random import permute
from pycaffe_lite.core.ranks import ALONE, Ranks
from pycaffe_lite.data.cursor import Bookmark
from pycaffe_lite.data.lists import Finder, numbered_lines, place
from pycaffe_lite.errors import CaffeError, FileError, locating, suggestion
from pycaffe_lite.files import refuse_overwriting
from pycaffe_lite.schema import messages as pb

_BLOCK_BYTES = 2**24
_SHUFFLED_BLOCK_ROWS = 512  # h5py is slow to select many scattered rows at once.

_cursors: weakref.WeakSet["Hdf5Cursor"] = weakref.WeakSet()


class _Listed(NamedTuple):
    path: Path
    origin: str
    shapes: list[Shape]

    @property
    def rows(self) -> int:
        return self.shapes[0][0]


class Hdf5Cursor:
    """Goes through the rows of a list of files, round and round.

    Given a seed, each round shuffles the files, and the rows within each. The order follows from
    the seed and the number of rows read, so those two are all that a resumed run needs.
    Rank r of N reads every Nth row of that order, and counts the other ranks' rows as read.
    """

    def __init__(
        self, source: Path, names: Sequence[str], seed: int | None, ranks: Ranks = ALONE
    ) -> None:
        self._first, self._step = ranks.rank, ranks.count
        self._names, self._seed, self._position = list(names), seed, 0
        self.files = list(_survey(source, self._names))
        self.row_shapes = [shape[1:] for shape in self.files[0].shapes]
        self._sizes = np.array([listed.rows for listed in self.files])
        if not self._sizes.any():
            raise FileError(f"the files that {source} names have no rows")
        self._open: _OpenFile | None = None
        self._block: list[Array] = []
        """The next rows of each dataset."""
        _cursors.add(self)

    def read(self, count: int) -> list[Array]:
        batch = [np.empty((count, *shape), np.float32) for shape in self.row_shapes]
        done = 0
        while done < count:
            self._block = self._block or self._next_block()
            taken = min(count - done, available := len(self._block[0]))
            for index, target in enumerate(batch):
                target[done : done + taken] = self._block[index][:taken]
            self._block = [rows[taken:] for rows in self._block] if taken < available else []
            done += taken
            self._position += taken * self._step
        return batch

    def bookmark(self) -> Bookmark:
        return {"position": self._position, "shuffle_seed": self._seed}

    def restore(self, progress: pb.LayerProgress) -> None:
        self._position, self._block = progress.position, []
        if self._seed is not None and progress.HasField("shuffle_seed"):
            self._seed = progress.shuffle_seed

    def _next_block(self) -> list[Array]:
        epoch, row = divmod(self._position + self._first, int(self._sizes.sum()))
        order = np.arange(len(self.files))
        if self._seed is not None:
            order = np.random.RandomState([self._seed, epoch]).permutation(order)
        ends = self._sizes[order].cumsum()
        turn = int(np.searchsorted(ends, row, side="right"))
        listed = self.files[order[turn]]
        row -= int(ends[turn]) - listed.rows
        with reading(listed.origin):
            if self._open is None or self._open.listed is not listed:
                self._open = None  # Frees the last file first.
                self._open = _OpenFile(listed, self._names, scattered=self._seed is not None)
            if self._seed is None:
                return self._open.in_order(row, self._step)
            return self._open.shuffled(row, self._step, key=[self._seed, epoch, turn])


class _OpenFile:
    """A file's datasets. They are held in memory if they fit in a block."""

    def __init__(self, listed: _Listed, names: Sequence[str], scattered: bool) -> None:
        import h5py

        self.listed = listed
        self._handles = ExitStack()
        weakref.finalize(self, self._handles.close)
        datasets = _datasets(self._handles.enter_context(h5py.File(listed.path, "r")), names)
        if [dataset.shape for dataset in datasets] != listed.shapes:
            raise FileError("it has changed since the net was set up")
        row_bytes = sum(dataset.nbytes for dataset in datasets) // listed.rows
        self._block_rows = max(1, _BLOCK_BYTES // row_bytes)
        if listed.rows <= self._block_rows:
            datasets = [dataset[...] for dataset in datasets]
            self._handles.close()
        elif scattered:
            datasets = [self._unchunked(d) if d.chunks else d for d in datasets]
        self._datasets = datasets

    def in_order(self, start: int, step: int) -> list[Array]:
        stop = start + step * self._block_rows
        return [dataset[start:stop:step] for dataset in self._datasets]

    def shuffled(self, start: int, step: int, key: Sequence[int]) -> list[Array]:
        stop = min(start + step * min(self._block_rows, _SHUFFLED_BLOCK_ROWS), self.listed.rows)
        rows = permute(np.arange(start, stop, step), self.listed.rows, key)
        ascending, places = np.unique(rows, return_inverse=True)  # h5py selects in order only.
        return [dataset[ascending][places] for dataset in self._datasets]

    def _unchunked(self, dataset: Any) -> Any:
        """A temporary copy without chunks. Each random row would otherwise unpack a whole chunk."""
        import h5py

        scratch = self._handles.enter_context(tempfile.TemporaryDirectory())
        file = self._handles.enter_context(h5py.File(Path(scratch, "rows.h5"), "w"))
        copy = file.create_dataset("rows", dataset.shape, dataset.dtype)
        for start in range(0, len(dataset), self._block_rows):
            block = slice(start, start + self._block_rows)
            copy[block] = dataset[block]
        return copy


def refuse_overwriting_sources(output: Path) -> None:
    refuse_overwriting(output, [listed.path for cursor in _cursors for listed in cursor.files])


def _survey(source: Path, names: Sequence[str]) -> Iterator[_Listed]:
    """Checks every file at set-up, so that a bad one does not end a run hours later."""
    import h5py

    expected = None
    for path, origin in _listed_paths(source):
        with reading(origin), h5py.File(path, "r") as file:
            shapes = [dataset.shape for dataset in _datasets(file, names)]
            expected = expected or shapes
            for name, shape, first in zip(names, shapes, expected, strict=True):
                if shape[0] != shapes[0][0]:
                    raise FileError(
                        f"'{name}' has {shape[0]} rows, but '{names[0]}' {shapes[0][0]}"
                    )
                if shape[1:] != first[1:]:
                    raise FileError(f"'{name}' has shape {shape}, but in the first file {first}")
        yield _Listed(path, origin, shapes)


def _listed_paths(source: Path) -> Iterator[tuple[Path, str]]:
    """A line is one name or, as Caffe allows, several with spaces between them."""
    import h5py

    if h5py.is_hdf5(source):
        raise FileError(f"{source} is an HDF5 file, but `source` is a text file that names them")
    find = Finder(source)
    for number, line in numbered_lines(source):
        with locating(place(source, number)):
            try:
                paths = [(line, find(line))]
            except FileError as error:
                try:
                    paths = [(word, find(word)) for word in line.split()]
                except FileError:
                    raise error from None
        yield from ((path, f"{place(source, number)}: {name!r}") for name, path in paths)


def _datasets(file: Any, names: Sequence[str]) -> list[Any]:
    import h5py

    datasets = [file.get(name) for name in names]
    for name, dataset in zip(names, datasets, strict=True):
        if not isinstance(dataset, h5py.Dataset):
            raise FileError(f"it has no dataset '{name}'{suggestion(name, map(str, file))}")
        if dataset.dtype.kind not in "biuf" or not dataset.shape or 0 in dataset.shape[1:]:
            raise FileError(
                f"'{name}' has type {dataset.dtype} and shape {dataset.shape}, not rows of numbers"
            )
    return datasets


@contextmanager
def reading(origin: str) -> Iterator[None]:
    """Names `origin` in any error, and makes h5py's, which are of many types, into ours."""
    with locating(origin):
        try:
            yield
        except CaffeError:
            raise
        except Exception as error:
            raise FileError(f"it cannot be read as HDF5: {error}") from None
