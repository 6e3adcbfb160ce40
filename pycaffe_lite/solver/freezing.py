"""`freeze_zeros`: retraining a sparse net without filling its zeros in again."""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite.core.blob import Blob
from pycaffe_lite.errors import SolverError
from pycaffe_lite.net.parameters import Parameter


class FrozenZeros:
    """A mask for each weight blob, fixed at the first update. Biases and scales stay free."""

    def __init__(self, parameters: Sequence[Parameter], history: Sequence[Sequence[Blob]]) -> None:
        self._held = [
            (parameter.blob, slots)
            for parameter, slots in zip(parameters, history, strict=True)
            if parameter.owner.is_weight(parameter.blob)
        ]
        self._masks: list[Blob] = []

    def mask_gradients(self) -> None:
        """With no gradient and no history, no rule and no penalty moves a zero."""
        if not self._masks:
            self._fix([blob.values.read_on_host() != 0 for blob, _ in self._held])
        for (blob, _), mask in zip(self._held, self._masks, strict=True):
            blob.grads.update()[...] *= mask.values.read()

    def save(self) -> list[bytes]:
        return [np.packbits(mask.values.read_on_host() != 0).tobytes() for mask in self._masks]

    def restore(self, saved: Sequence[bytes]) -> None:
        """A free weight may be zero for the moment, so the weights alone do not tell the masks."""
        self._masks = []
        if not saved:
            return
        counts = [blob.count for blob, _ in self._held]
        if [len(bits) for bits in saved] != [-(-count // 8) for count in counts]:
            raise SolverError("its frozen zeros do not fit the net")
        packed = (np.frombuffer(bits, np.uint8) for bits in saved)
        self._fix([np.unpackbits(bits, count=n) for bits, n in zip(packed, counts, strict=True)])

    def _fix(self, free: Sequence[np.ndarray]) -> None:
        for (blob, slots), values in zip(self._held, free, strict=True):
            self._masks.append(mask := Blob(blob.shape))
            mask.values.assign(values)
            for slot in slots:
                slot.values.update()[...] *= mask.values.read()
