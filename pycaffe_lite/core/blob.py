"""The array type that flows through a net."""

from collections.abc import Sequence
from math import prod
from operator import index
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.core.storage import Buffer, Storage
from pycaffe_lite.errors import NetError
from pycaffe_lite.limits import check_shape


class Blob:
    """Values and their gradients.

    Users get at them through `data` and `diff`. Layers use `values` and `grads`, which leave the
    backend free to choose the device and the memory order.
    """

    def __init__(self, shape: Sequence[int] = (0,), dtype: DTypeLike | None = None) -> None:
        self.values, self.grads = Buffer(dtype), Buffer(dtype)
        self.needs_grad = True
        """For a layer's parameter: whether backward should compute its gradient."""
        self.reshape(*shape)

    @classmethod
    def joining(cls, values: "Blob", grads: "Blob") -> Self:
        """A blob with one blob's values and another's gradients."""
        joined = cls()
        joined.values, joined.grads = values.values, grads.grads
        return joined

    @classmethod
    def over(cls, array: NDArray[Any]) -> Self:
        """A blob whose values start in that memory."""
        blob = cls(array.shape)
        blob.values.storage = Storage.over(array)
        return blob

    @property
    def data(self) -> NDArray[Any]:
        """The values: a live, writable, contiguous array. It is replaced only if the blob grows."""
        return self.values.expose()  # type: ignore[no-any-return]

    @property
    def diff(self) -> NDArray[Any]:
        """The gradients, on the same terms as `data`."""
        return self.grads.expose()  # type: ignore[no-any-return]

    @property
    def shape(self) -> Shape:
        return self.values.shape

    @property
    def count(self) -> int:
        return self.values.count

    @property
    def num(self) -> int:
        return self._legacy_size(0)

    @property
    def channels(self) -> int:
        return self._legacy_size(1)

    @property
    def height(self) -> int:
        return self._legacy_size(2)

    @property
    def width(self) -> int:
        return self._legacy_size(3)

    def reshape(self, *sizes: int) -> None:
        if sizes == self.values.shape:
            return
        shape = tuple(map(index, sizes))
        check_shape(shape, NetError)
        for buffer in (self.values, self.grads):
            buffer.shape, buffer.count = shape, prod(shape)
            # Now, or a blob that shares the memory could grow it after this one is written.
            buffer.storage.reserve(buffer.count)

    def canonical_axis(self, axis: int) -> int:
        """`axis` counted from the front."""
        if not -len(self.shape) <= axis < len(self.shape):
            raise NetError(f"there is no axis {axis} in a blob of shape {self.shape}")
        return axis % len(self.shape)

    def around(self, axis: int) -> tuple[int, int, int]:
        """The number of elements before, along and after `axis`."""
        axis = self.canonical_axis(axis)
        return prod(self.shape[:axis]), self.shape[axis], prod(self.shape[axis + 1 :])

    def _legacy_size(self, axis: int) -> int:
        if len(self.shape) > 4:
            raise NetError(f"num, channels, height and width do not describe shape {self.shape}")
        return self.shape[axis] if axis < len(self.shape) else 1

    def __repr__(self) -> str:
        return f"<Blob {self.shape}>"


Blobs = Sequence[Blob]


def doubles(blob: Blob) -> NDArray[np.float64]:
    """A copy of the values, on the host."""
    return np.array(blob.values.read_on_host(), np.float64)
