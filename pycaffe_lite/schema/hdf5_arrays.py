"""Arrays in HDF5 files, under HDF5's own checksums, which any program that edits them renews."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pycaffe_lite.errors import FileError, locating
from pycaffe_lite.limits import check_shape, require_memory

FORMAT_WITH_CHECKSUMS = ("v108", "v108")
"""The oldest with checksums on its headers. Builds of Caffe may know no later one."""

_MAX_HEADER_BYTES = 60_000
_MAX_CHUNK_BYTES = 2**31
_FLETCHER_BYTES = 4


def write_array(group: Any, name: str, array: NDArray[Any]) -> None:
    """A small array goes inside its header, and a large one in a chunk with a Fletcher sum."""
    import h5py

    if array.nbytes <= _MAX_HEADER_BYTES:
        layout = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        layout.set_layout(h5py.h5d.COMPACT)
        layout.set_obj_track_times(False)
        kind, space = h5py.h5t.py_create(array.dtype), h5py.h5s.create_simple(array.shape)
        h5py.Dataset(h5py.h5d.create(group.id, name.encode(), kind, space, layout))[...] = array
    else:
        chunks = array.shape if array.nbytes <= _MAX_CHUNK_BYTES else True
        group.create_dataset(name, data=array, chunks=chunks, fletcher32=True)


def read_array(dataset: Any) -> NDArray[Any]:
    check_sizes([dataset])
    if dataset.fletcher32 and dataset.chunks == dataset.shape and not dataset.compression:
        # The index of chunks has no checksum, and a chunk that it has lost would read as zeros.
        entry = dataset.id.get_chunk_info(0)
        if entry.filter_mask or entry.size != dataset.nbytes + _FLETCHER_BYTES:
            raise FileError(f"'{dataset.name}' is damaged")
        dataset.id.read_direct_chunk((0,) * dataset.ndim)
    return np.asarray(dataset[()])


def check_sizes(datasets: Collection[Any]) -> None:
    """A tiny file can declare any size."""
    for dataset in datasets:
        with locating(f"'{dataset.name}'"):
            check_shape(dataset.shape, FileError)
    require_memory(sum(max(4 * d.size, d.nbytes) for d in datasets), "reading it", FileError)
