"""Noticing what Python writes to a blob. It costs next to nothing until Python takes the array."""

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.core.storage import Buffer


class Watch:
    def __init__(self, buffer: Buffer) -> None:
        self.restart(buffer)

    def restart(self, buffer: Buffer) -> None:
        """Takes its present values as the unchanged ones."""
        self._storage, self._count = buffer.storage, buffer.count
        self._before: Array | None = None
        self._storage.watch(self._remember)

    def values_before_edit(self, buffer: Buffer) -> Array | None:
        """None if nothing has changed. The buffer may have been given other memory since."""
        if self._before is None and buffer.storage is self._storage:
            return None
        if buffer.count != self._count:  # It was reshaped, which its layer will refuse.
            return None
        self._remember()
        assert self._before is not None
        # As bytes, so that a NaN equals itself.
        if np.array_equal(self._before.view("u1"), buffer.read_on_host().reshape(-1).view("u1")):
            return None
        return self._before.reshape(buffer.shape)

    def _remember(self) -> None:
        if self._before is None:
            self._storage.restore_order()
            self._before = self._storage.flat(self._count, keep=True, dirty=False, host=True).copy()
