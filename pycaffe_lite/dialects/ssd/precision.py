"""Mean average precision, from the rows of DetectionEvaluate."""

from collections.abc import Callable, Iterator

import numpy as np

from pycaffe_lite.core import Array, Layer, Shape
from pycaffe_lite.core.metrics import Metric, Remark
from pycaffe_lite.dialects.ssd.evaluate import VERDICT_COLUMNS, DetectionEvaluate
from pycaffe_lite.errors import not_one_of
from pycaffe_lite.schema import messages as pb


def _integral(precision: Array, recall: Array) -> float:
    return float(precision @ np.diff(recall, prepend=0))


def _max_integral(precision: Array, recall: Array) -> float:
    """PASCAL VOC 2012's: each precision is raised to the best at any higher recall."""
    return _integral(np.maximum.accumulate(precision[::-1])[::-1], recall)


def _eleven_point(precision: Array, recall: Array) -> float:
    """PASCAL VOC 2007's. Recall is rounded as in the fork, where 7 of 10 falls short of 0.7."""
    rounded = recall.astype(np.float32).astype(np.float64)
    return float(np.mean([precision[rounded >= n / 10].max(initial=0) for n in range(11)]))


AP_VERSIONS: dict[str, Callable[[Array, Array], float]] = {
    "11point": _eleven_point,
    "MaxIntegral": _max_integral,
    "Integral": _integral,
}


class MeanAveragePrecision(Metric):
    """The mean is over all classes. One with no detections or no objects counts as 0."""

    def __init__(self, settings: pb.SolverParameter) -> None:
        super().__init__(settings)
        self._batches: list[Array] = []

    @staticmethod
    def faults(settings: pb.SolverParameter) -> Iterator[str]:
        choices = {"eval_type": ["classification", "detection"], "ap_version": list(AP_VERSIONS)}
        for field, known in choices.items():
            if getattr(settings, field) not in known:
                yield not_one_of(field, getattr(settings, field), known)

    @staticmethod
    def takes(layer: Layer, shape: Shape, settings: pb.SolverParameter) -> bool:
        """With `eval_type`, any layer may give the rows."""
        has_rows = settings.eval_type == "detection" and shape[3:] == (VERDICT_COLUMNS,)
        return has_rows or isinstance(layer, DetectionEvaluate)

    def add(self, values: Array) -> None:
        self._batches.append(values.reshape(-1, VERDICT_COLUMNS).astype(np.float32))

    def result(self) -> tuple[float, list[Remark]]:
        image, label, amount, is_true, is_false = np.concatenate(self._batches).T
        is_count = image == -1
        is_verdict = ~is_count & ((is_true != 0) | (is_false != 0))
        total, remarks, classes = 0.0, [], np.unique(label[is_count]).astype(int)
        for own in classes:
            objects = amount[is_count & (label == own)].sum(dtype=np.float64)
            if not len(rows := np.flatnonzero(is_verdict & (label == own))):
                remarks.append(Remark(f"Missing true_pos for label: {own}", is_warning=True))
                continue
            hits = is_true[rows[np.argsort(-amount[rows], kind="stable")]].cumsum(dtype=np.float64)
            curve = hits / np.arange(1, len(hits) + 1), hits / max(1, objects)
            total += (average := AP_VERSIONS[self.settings.ap_version](*curve))
            if self.settings.show_per_class_result:
                remarks.append(Remark(f"class{own}: {average:g}"))
        return total / max(1, len(classes)), remarks
