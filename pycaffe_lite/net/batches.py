"""Cutting arrays of any length into a net's batches, and joining the results."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pycaffe_lite.core import Blob, NetError

Arrays = dict[str, NDArray[Any]]


class Batch(NamedTuple):
    arrays: Arrays
    size: int
    items: int
    """How many of its `size` items are real. The rest are zeros."""


def batches(given: Mapping[str, ArrayLike], blobs: Mapping[str, Blob]) -> Iterator[Batch]:
    """`blobs` are those that the arrays are for."""
    arrays = {name: np.atleast_1d(values) for name, values in given.items()}
    lengths = {name: len(values) for name, values in arrays.items()}
    if len(set(lengths.values())) != 1 or 0 in lengths.values():
        raise NetError(f"give arrays with one number of items, above 0, not {lengths}")
    name, length = lengths.popitem()
    if not (size := blobs[name].around(0)[1]):
        raise NetError(f"'{name}' has shape {blobs[name].shape}, so its batch holds no item")
    for start in range(0, length, size):
        parts = {name: _padded(values[start:][:size], size) for name, values in arrays.items()}
        yield Batch(parts, size, min(size, length - start))


def _padded(items: NDArray[Any], size: int) -> NDArray[Any]:
    if len(items) == size:
        return items
    return np.concatenate([items, np.zeros((size - len(items), *items.shape[1:]), items.dtype)])


class Collector:
    """Keeps each batch's results. A scalar gives one value a batch, which its padding affects."""

    def __init__(self) -> None:
        self._parts: dict[str, list[NDArray[Any]]] = defaultdict(list)

    def add(self, results: Arrays, batch: Batch) -> None:
        for name, values in results.items():
            values = np.atleast_1d(values)
            kept = values[: batch.items] if len(values) == batch.size else values
            self._parts[name].append(kept.copy())

    def joined(self) -> Arrays:
        return {name: np.concatenate(parts) for name, parts in self._parts.items()}
