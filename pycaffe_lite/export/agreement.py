"""How far two files give the same answers, in the terms of their task."""

from dataclasses import dataclass

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.export.onnx_file import BOX, IMAGE, LABEL, SCORE, are_probabilities
from pycaffe_lite.layer_types.boxes import overlaps

_SURE, _LIKELY, _SAME_PLACE = 0.5, 0.3, 0.5
"""A box just over the first score is not lost if the other file has it just under."""


@dataclass
class Agreement:
    """For one output, over all batches."""

    lists_boxes: bool
    unit: str = ""
    _differing: float = 0
    _total: float = 0

    def add(self, found: Array, expected: Array) -> None:
        if not self.unit:
            gives_classes = not self.lists_boxes and are_probabilities(expected)
            self.unit = "boxes" if self.lists_boxes else "classes" if gives_classes else "values"
        differing: float
        if self.lists_boxes:
            first, second = found[0, 0], expected[0, 0]
            lost = [*_unmatched(first, second), *_unmatched(second, first)]
            differing, total = sum(lost), len(lost)
        elif found.shape != expected.shape or not np.isfinite(found).all():
            differing, total = np.inf, 1
        elif self.unit == "classes":
            changed = found.argmax(1) != expected.argmax(1)
            differing, total = changed.sum(), changed.size
        else:
            differing, total = (
                np.square(x, dtype=float).sum() for x in (found - expected, expected)
            )
        self._differing, self._total = self._differing + differing, self._total + total

    @property
    def share(self) -> float | None:
        """None if there was nothing to compare. Of values, it is 1 less their relative distance."""
        if not self._total:
            return None
        lost = float(self._differing / self._total)
        return max(0, 1 - (lost**0.5 if self.unit == "values" else lost))


def _unmatched(rows: Array, others: Array) -> list[bool]:
    """For each sure box, whether the others lack one of its picture, class and place."""
    others = others[others[:, SCORE] >= _LIKELY]
    kinds = others[:, [IMAGE, LABEL]]
    rivals = (
        (others[(kinds == row[[IMAGE, LABEL]]).all(1), BOX], row[BOX])
        for row in rows[rows[:, SCORE] >= _SURE]
    )
    return [not (overlaps(boxes, box) >= _SAME_PLACE).any() for boxes, box in rivals]
