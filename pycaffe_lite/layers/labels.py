"""Class labels, for the layers that compare them with scores."""

from typing import Any

import numpy as np

from pycaffe_lite.backends.arrays import Array, ArrayModule
from pycaffe_lite.core.blob import Blobs
from pycaffe_lite.errors import NetError


class Labels:
    """One label for each position of scores that are folded to (outer, classes, inner)."""

    def __init__(self, bottom: Blobs, axis: int, settings: Any) -> None:
        scores, labels = bottom[:2]
        self.outer, self.classes, self.inner = self.folded = scores.around(axis)
        if labels.count != self.outer * self.inner or not self.classes:
            raise NetError(
                f"scores {scores.shape}, with classes on axis {axis}, need "
                f"{self.outer * self.inner} labels, but the labels have shape {labels.shape}"
            )
        self._blob = labels
        self._ignored = settings.ignore_label if settings.HasField("ignore_label") else None

    def read(self, xp: ArrayModule) -> tuple[Array, Array]:
        """Each position's class and whether it counts, both (outer, 1, inner)."""
        labels = xp.trunc(self._blob.values.read(self.outer, 1, self.inner))
        counted = xp.ones(labels.shape, bool) if self._ignored is None else labels != self._ignored
        labels = xp.where(counted, labels, 0)
        in_range = (labels >= 0) & (labels < self.classes)
        if not in_range.all():
            raise NetError(
                f"label {float(labels[~in_range][0]):g} is out of range: "
                f"there are {self.classes} classes, numbered from 0"
            )
        return labels.astype(np.intp), counted
