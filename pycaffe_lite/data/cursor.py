"""What a data layer reads from."""

from typing import Any, Protocol, TypeVar

from pycaffe_lite.schema import messages as pb

Batch_co = TypeVar("Batch_co", covariant=True)
Bookmark = dict[str, Any]
"""Fields of a LayerProgress. It is cheap to take, and later reads do not change it."""


class Cursor(Protocol[Batch_co]):
    """A place in an endless sequence of items."""

    def read(self, count: int) -> Batch_co: ...

    def bookmark(self) -> Bookmark: ...

    def restore(self, progress: pb.LayerProgress) -> None: ...
