"""`freeze_zeros` and `connectivity_mode`: retraining a sparse net while its zeros stay."""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite.core import Blob
from pycaffe_lite.errors import SolverError
from pycaffe_lite.net.parameters import Parameter
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.solver.groupings import SNAP_TO_ZERO, as_matrices
from pycaffe_lite.solver.watching import Watch


class FrozenZeros:
    """A mask for each weight blob, made at the first update. Biases and scales stay free.

    After that, a mask follows a script's edits. A weight that an update makes zero stays free.
    """

    def __init__(
        self,
        settings: pb.SolverParameter,
        parameters: Sequence[Parameter],
        history: Sequence[Sequence[Blob]],
    ) -> None:
        self._settings = settings
        self._weights = [
            (parameter, slots)
            for parameter, slots in zip(parameters, history, strict=True)
            if parameter.owner.is_weight(parameter.blob)
        ]
        self._disconnected = [x for x in self._weights if x[0].owner.spec.connectivity_mode]
        self._masks: list[_Mask] = []

    @property
    def _held(self) -> list[tuple[Parameter, Sequence[Blob]]]:
        return self._weights if self._settings.freeze_zeros else self._disconnected

    def mask_gradients(self) -> None:
        """With no gradient and no history, no rule and no penalty moves a zero."""
        if len(self._masks) != len(self._held):  # A script may switch `freeze_zeros` on and off.
            self._masks = [_Mask(x, slots, self._free_at_first(x)) for x, slots in self._held]
        for mask in self._masks:
            mask.follow_edits()
            mask.parameter.blob.grads.update()[...] *= mask.free.values.read()

    def note_update(self) -> None:
        for mask in self._masks:
            mask.watch.restart(mask.parameter.blob.values)

    def save(self) -> list[bytes]:
        if len(self._masks) != len(self._held):
            return []
        for mask in self._masks:
            mask.follow_edits()
        return [np.packbits(m.free.values.read_on_host() != 0).tobytes() for m in self._masks]

    def restore(self, saved: Sequence[bytes]) -> None:
        """A free weight may be zero for the moment, so the weights alone do not tell the masks."""
        self._masks = []
        if not (saved and self._held):
            return
        if list(map(len, saved)) != [-(-p.blob.count // 8) for p, _ in self._held]:
            raise SolverError("its frozen zeros do not fit the net")
        for (parameter, slots), bits in zip(self._held, saved, strict=True):
            weights = parameter.blob.values.read_on_host().reshape(-1)
            free = np.unpackbits(np.frombuffer(bits, np.uint8), count=weights.size)
            self._masks.append(_Mask(parameter, slots, free | (weights != 0)))

    def _free_at_first(self, parameter: Parameter) -> np.ndarray:
        values, mode = (
            parameter.blob.values,
            pb.enum_name(parameter.owner.spec, "connectivity_mode"),
        )
        if mode != "CONNECTED" and self._settings.weights:
            values.assign(values.read_on_host() * (abs(values.read_on_host()) > SNAP_TO_ZERO))
        free = values.read_on_host() != 0
        if mode == "DISCONNECTED_GRPWISE" and not self._settings.freeze_zeros:
            free = free.reshape(as_matrices(parameter))
            free = free.any(axis=1, keepdims=True) & free.any(axis=2, keepdims=True)
        # A layer that was filled with zeros has not been pruned: it has yet to learn.
        return np.asarray(free if free.any() else ~free)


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
