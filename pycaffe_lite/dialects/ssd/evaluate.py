"""Telling true detections from false ones."""

from pathlib import Path

import numpy as np

from pycaffe_lite.core import Array, Blobs, Layer, NetError, Role, register
from pycaffe_lite.data.lists import numbered_lines, place, whole_number
from pycaffe_lite.data.resizing import Resize
from pycaffe_lite.dialects.ssd.objects import (
    BOX,
    COLUMNS,
    DIFFICULT,
    IMAGE,
    LABEL,
    check_rows,
    read_objects,
)
from pycaffe_lite.errors import FileError
from pycaffe_lite.files import locate
from pycaffe_lite.layer_types.boxes import overlaps
from pycaffe_lite.schema import messages as pb

VERDICT_COLUMNS = 5
_DETECTION_COLUMNS, _SCORE = 7, 2
"""A detection has its image, label and box in the same columns as an object."""


@register("DetectionEvaluate")
class DetectionEvaluate(Layer):
    """Compares DetectionOutput's rows with the true objects. A test turns its tops into the mAP.

    The top is (1, 1, K, 5). It has (−1, class, objects, −1, −1) for each class, and then
    (image, class, score, is true, is false) for each detection, by image and class.
    """

    num_bottoms = 2
    differentiable_bottoms = ()
    roles, needs_host = Role.SCORER, True
    has_fixed_shapes = False

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.settings = p = self.spec.detection_evaluate_param
        self.labels = np.setdiff1d(np.arange(p.num_classes), p.background_label_id)
        if not len(self.labels):
            raise NetError("num_classes must count at least one class besides the background")
        if not p.overlap_threshold > 0:
            raise NetError(f"overlap_threshold must be above 0, not {p.overlap_threshold:g}")
        self.resize = Resize(p.resize_param) if p.HasField("resize_param") else None
        self.reshape(bottom, top)  # `check` should see any mistake, even if the file is missing.
        self.sizes: list[tuple[int, int]] = []
        if p.name_size_file:
            self.sizes = _read_sizes(locate(p.name_size_file, self.defined_in))
        self.position = self.batch = 0

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        check_rows(bottom[0], "detections", _DETECTION_COLUMNS)
        check_rows(bottom[1], "labels", COLUMNS)
        top[0].reshape(1, 1, len(self.labels) + bottom[0].height, VERDICT_COLUMNS)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        p = self.settings
        found = bottom[0].values.read_on_host().reshape(-1, _DETECTION_COLUMNS)
        objects = read_objects(bottom[1], p.background_label_id)
        # No bottom tells the batch size, and a batch's last image may have no row in either.
        last = max(found[:, IMAGE].max(initial=-1), objects[:, IMAGE].max(initial=-1))
        self.batch = max(self.batch, int(last) + 1)
        found = found[(found[:, IMAGE] != -1) & (found[:, LABEL] != -1)]
        if (found[:, LABEL] == p.background_label_id).any():
            raise NetError(f"a detection has the background's label, {p.background_label_id}")

        counted = objects[(objects[:, DIFFICULT] == 0) | p.evaluate_difficult_gt, LABEL]
        counts = np.full((len(self.labels), VERDICT_COLUMNS), -1)
        counts[:, 1], counts[:, 2] = self.labels, (self.labels[:, None] == counted).sum(1)
        rows = [counts]
        for image in np.unique(found[:, IMAGE]).astype(int):
            own, truths = (x[x[:, IMAGE] == image] for x in (found, objects))
            for label in np.unique(own[:, LABEL]):
                rows.append(self._judge(image, *(x[x[:, LABEL] == label] for x in (own, truths))))
        top[0].reshape(1, 1, sum(map(len, rows)), VERDICT_COLUMNS)
        top[0].values.assign(np.concatenate(rows))
        self.position += self.batch

    def _judge(self, image: int, found: Array, objects: Array) -> Array:
        """One class in one image. An object's best-scored detection is true, and any other false.

        Those of a difficult object that is not evaluated are neither.
        """
        is_true, is_excused = np.zeros((2, len(found)), bool)
        if len(objects):
            found = found[np.argsort(-found[:, _SCORE], kind="stable")]
            table = self._overlaps(image, found[:, None, BOX], objects[:, BOX])
            hits = np.flatnonzero(table.max(1) >= self.settings.overlap_threshold)
            targets = table.argmax(1)[hits]
            is_true[hits[np.unique(targets, return_index=True)[1]]] = True
            if not self.settings.evaluate_difficult_gt:
                is_excused[hits] = objects[targets, DIFFICULT] != 0
        return np.column_stack([found[:, :3], is_true & ~is_excused, ~is_true & ~is_excused])

    def _overlaps(self, image: int, a: Array, b: Array) -> Array:
        if not self.sizes:
            return overlaps(a, b)
        size = self.sizes[(self.position + image) % len(self.sizes)]
        a, b = (self._in_pixels(boxes, *size) for boxes in (a, b))
        meet = (np.minimum(a[..., 2:], b[..., 2:]) >= np.maximum(a[..., :2], b[..., :2])).all(-1)
        last_pixel = np.array([0, 0, 1, 1], a.dtype)  # PASCAL VOC's boxes include both their ends.
        return overlaps(a + last_pixel, b + last_pixel) * meet

    def _in_pixels(self, boxes: Array, height: int, width: int) -> Array:
        boxes = self.resize.undo(boxes, height, width) if self.resize else boxes
        return boxes.clip(0, 1) * np.array([width, height] * 2, boxes.dtype)

    def shape_without_data(self, top: Blobs, given: object, opened: bool) -> list[str]:
        return []

    def save_progress(self) -> pb.LayerProgress | None:
        return pb.LayerProgress(position=self.position) if self.sizes else None

    def restore_progress(self, progress: pb.LayerProgress) -> None:
        self.position = progress.position


def _read_sizes(path: Path) -> list[tuple[int, int]]:
    sizes = []
    for number, line in numbered_lines(path):
        *name, height, width = 0, *(whole_number(word) or 0 for word in line.split())
        if len(name) < 2 or min(height, width) <= 0:
            raise FileError(f"{place(path, number)}: {line!r} is not a name, a height and a width")
        sizes.append((height, width))
    return sizes
