"""Class labels and indices, which arrive in blobs as floats."""

from typing import Any

import numpy as np

from pycaffe_lite.backends.arrays import Array, ArrayModule
from pycaffe_lite.core import Blobs, Layer, NetError


class Labels:
    """One label for each position of scores that are folded to (outer, classes, inner).

    With no `axis`, each sample is one position, and all of its scores are classes.
    """

    def __init__(self, bottom: Blobs, axis: int | None = None, settings: Any = None) -> None:
        scores, labels = bottom[:2]
        self.folded = (*scores.around(0)[1:], 1) if axis is None else scores.around(axis)
        self.outer, self.classes, self.inner = self.folded
        if labels.count != self.outer * self.inner or not self.classes:
            where = "" if axis is None else f", with classes on axis {axis},"
            raise NetError(
                f"scores {scores.shape}{where} need {self.outer * self.inner} labels, "
                f"but the labels have shape {labels.shape}"
            )
        self._blob, self._settings = labels, settings

    def check(self) -> None:
        """Data layers leave labels on the host, where checking them waits for no device."""
        given = self._blob.values.read_on_host()
        indices(np, given[not_ignored(np, given, self._settings)], self.classes, "label", "classes")

    def read(self, xp: ArrayModule) -> tuple[Array, Array]:
        """Each position's class and whether it counts, both (outer, 1, inner)."""
        labels = self._blob.values.read(self.outer, 1, self.inner)
        counted = not_ignored(xp, labels, self._settings)
        return xp.where(counted, labels, 0).astype(np.intp), counted

    def one_hot(self, xp: ArrayModule, classes: Array) -> Array:
        """(outer, classes, inner): true at each position's own class."""
        return xp.arange(self.classes)[:, None] == classes


class Labelled(Layer):
    """Its second bottom holds class labels. Its `reshape` sets `labels`."""

    checks_bottoms = True
    labels: Labels

    def check_values(self) -> None:
        self.labels.check()


def not_ignored(xp: ArrayModule, labels: Array, settings: Any) -> Array:
    """The settings' `ignore_label` may be one number or a list."""
    ignored = () if settings is None else settings.ignore_label
    if isinstance(ignored, int):
        ignored = [ignored] if settings.HasField("ignore_label") else []
    counted = xp.ones(labels.shape, bool)
    for label in ignored:
        counted &= xp.trunc(labels) != label
    return counted


def indices(xp: ArrayModule, values: Array, limit: int, kind: str, choices: str) -> Array:
    """`values` without their fractions. Each is a `kind` that picks one of `limit` `choices`."""
    values = xp.trunc(values)
    in_range = (values >= 0) & (values < limit)
    if not in_range.all():
        raise NetError(
            f"{kind} {float(values[~in_range][0]):g} is out of range: "
            f"there are {limit} {choices}, numbered from 0"
        )
    return values.astype(np.intp)
