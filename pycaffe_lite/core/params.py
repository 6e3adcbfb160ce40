"""A layer's list of parameters, which a script may edit as it does in pycaffe."""

from collections.abc import Iterable
from typing import Any

from pycaffe_lite.core.blob import Blob
from pycaffe_lite.core.storage import Buffer


class BlobList(list[Blob]):
    def add_blob(self, *sizes: int) -> None:
        """Appends a parameter of that shape, full of zeros."""
        self.append(Blob(sizes))

    def __setitem__(self, index: Any, value: Any) -> None:
        several = isinstance(index, slice)
        blobs = _only_blobs([value] if isinstance(value, Blob) or not several else value)
        super().__setitem__(index, blobs if several else blobs[0])

    def append(self, blob: Blob) -> None:
        self.extend([blob])

    def extend(self, blobs: Iterable[Blob]) -> None:
        super().extend(_only_blobs(blobs))


def _only_blobs(given: Iterable[Any]) -> list[Blob]:
    for item in (items := list(given)):
        if not isinstance(item, Blob):
            raise TypeError(
                f"a layer's parameters are blobs, not {type(item).__name__}; "
                "to set one's values, assign to its `data[...]`"
            )
    return items


class Slot(Blob):
    """How a layer sees one of its parameters: whichever blob now stands at that place in its list.

    The shape and the need for a gradient belong to the place, and so stay as they were set up.
    """

    def __init__(self, blobs: BlobList, position: int) -> None:
        self._blobs, self._position = blobs, position
        self._original, self._shape = blobs[position], blobs[position].shape

    @property
    def values(self) -> Buffer:  # type: ignore[override]
        return self._blobs[self._position].values.shaped(self._shape)

    @property
    def grads(self) -> Buffer:  # type: ignore[override]
        return self._blobs[self._position].grads.shaped(self._shape)

    @property
    def needs_grad(self) -> bool:  # type: ignore[override]
        return self._original.needs_grad
