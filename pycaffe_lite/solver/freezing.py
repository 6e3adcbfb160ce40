"""`freeze_zeros`: retraining a sparse net without filling its zeros in again."""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite.core import Blob
from pycaffe_lite.errors import SolverError
from pycaffe_lite.net.parameters import Parameter
from pycaffe_lite.solver.watching import Watch


class FrozenZeros:
    """A mask for each weight blob, made at the first update. Biases and scales stay free.

    After that, a mask follows a script's edits. A weight that an update makes zero stays free.
    """

    def __init__(self, parameters: Sequence[Parameter], history: Sequence[Sequence[Blob]]) -> None:
        self._held = [
            (parameter, slots)
            for parameter, slots in zip(parameters, history, strict=True)
            if parameter.owner.is_weight(parameter.blob)
        ]
        self._masks: list[_Mask] = []

    def mask_gradients(self) -> None:
        """With no gradient and no history, no rule and no penalty moves a zero."""
        if not self._masks:
            for parameter, slots in self._held:
                free = parameter.blob.values.read_on_host() != 0
                # A layer that was filled with zeros has not been pruned: it has yet to learn.
                self._masks.append(_Mask(parameter, slots, free if free.any() else ~free))
        for mask in self._masks:
            mask.follow_edits()
            mask.parameter.blob.grads.update()[...] *= mask.free.values.read()

    def note_update(self) -> None:
        for mask in self._masks:
            mask.watch.restart(mask.parameter.blob.values)

    def release(self) -> None:
        self._masks = []

    def save(self) -> list[bytes]:
        for mask in self._masks:
            mask.follow_edits()
        return [np.packbits(m.free.values.read_on_host() != 0).tobytes() for m in self._masks]

    def restore(self, saved: Sequence[bytes]) -> None:
        """A free weight may be zero for the moment, so the weights alone do not tell the masks."""
        self.release()
        if not saved:
            return
        if list(map(len, saved)) != [-(-p.blob.count // 8) for p, _ in self._held]:
            raise SolverError("its frozen zeros do not fit the net")
        for (parameter, slots), bits in zip(self._held, saved, strict=True):
            weights = parameter.blob.values.read_on_host().reshape(-1)
            free = np.unpackbits(np.frombuffer(bits, np.uint8), count=weights.size)
            self._masks.append(_Mask(parameter, slots, free | (weights != 0)))


class _Mask:
    def __init__(self, parameter: Parameter, history: Sequence[Blob], free: np.ndarray) -> None:
        self.parameter, self._history = parameter, history
        self.free, self.watch = Blob(parameter.blob.shape), Watch(parameter.blob.values)
        self._set(free)

    def follow_edits(self) -> None:
        values = self.parameter.blob.values
        if (before := self.watch.values_before_edit(values)) is None:
            return
        free = values.read_on_host() != 0
        # We cannot see a zero written over a zero, so any pruning freezes all the blob's zeros.
        was_pruned = before[~free].any()
        self._set(free if was_pruned else free | (self.free.values.read_on_host() != 0))
        self.watch.restart(values)

    def _set(self, free: np.ndarray) -> None:
        self.free.values.assign(free)
        for slot in self._history:
            slot.values.update()[...] *= self.free.values.read()
