"""What a file sees in a picture: its top classes, or boxes."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.errors import FileError
from pycaffe_lite.export.labels import read_names
from pycaffe_lite.export.onnx_file import BOX, LABEL, SCORE, OnnxFile
from pycaffe_lite.export.pictures import PictureReader
from pycaffe_lite.files import StrPath

_TOP_CLASSES = 5
_COLOURS = ("yellow", "cyan", "lime", "magenta", "orange", "white")
_LEAST_DRAWN_SIDE = 512


class Finding(NamedTuple):
    label: int
    name: str | None
    score: float
    box: list[int] | None = None
    """Left, top, right and bottom, in the picture's pixels."""

    @property
    def title(self) -> str:
        return f"class {self.label}" if self.name is None else self.name


class Predictor:
    def __init__(self, file: OnnxFile, reader: PictureReader, labels: StrPath | None) -> None:
        self._file, self._reader, self._labels, self._names = file, reader, labels, file.names
        detections = next(filter(file.lists_boxes, file.outputs), None)
        self.finds_boxes, self._output = bool(detections), detections or next(iter(file.outputs))
        if file.detected and not detections:
            raise FileError(f"{file.origin} lists no boxes; export it with its suppression")
        if labels and detections:
            self._names = read_names(labels, file.detected or None)

    def __call__(self, path: StrPath, top: int | None, threshold: float) -> list[Finding]:
        """The best come first. `threshold` is for boxes."""
        fitted = self._reader(path)
        result = self._file.run(fitted.batch)[self._output]
        if np.isnan(result).any():
            raise FileError(f"{path}: the net's output '{self._output}' holds NaN")
        if not self.finds_boxes:
            return self._classes(result, top or _TOP_CLASSES)
        rows = result[0, 0]
        rows = rows[(rows[:, LABEL] >= 0) & (rows[:, SCORE] >= threshold)]
        rows = rows[np.argsort(-rows[:, SCORE], kind="stable")[:top]]
        boxes = np.rint(self._reader.in_pixels(rows[:, BOX], fitted)).astype(int).tolist()
        return list(map(self._finding, rows[:, LABEL], rows[:, SCORE], boxes))

    def _classes(self, result: Array, top: int) -> list[Finding]:
        if result.ndim < 2 or prod(result.shape) != result.shape[1]:
            raise FileError(
                f"the output '{self._output}' has shape {result.shape}, "
                "which is neither a score for each class nor a list of boxes"
            )
        scores = result.ravel()
        if self._labels:  # Only now is the number of classes certain.
            self._names, self._labels = read_names(self._labels, range(len(scores))), None
        return [self._finding(i, scores[i]) for i in np.argsort(-scores, kind="stable")[:top]]

    def _finding(self, label: float, score: float, box: list[int] | None = None) -> Finding:
        name = self._names[int(label)] if label < len(self._names) else None
        return Finding(int(label), name, float(str(score)), box)


def draw_boxes(picture: Array, findings: Sequence[Finding]) -> Array:
    """On a colour picture. A small one is enlarged, to make room for the captions."""
    from PIL import Image, ImageDraw

    zoom = -(-_LEAST_DRAWN_SIDE // max(picture.shape[1:]))
    canvas = Image.fromarray(np.dstack(list(picture[::-1])).repeat(zoom, 0).repeat(zoom, 1))
    pen, unit = ImageDraw.Draw(canvas), max(canvas.size) // 256
    for found in reversed(findings):  # The best lie on top.
        (left, right), (top, bottom) = np.sort(
            np.reshape(found.box or [], (2, 2)).T * zoom
        ).tolist()
        colour, caption = _COLOURS[found.label % len(_COLOURS)], f"{found.title} {found.score:.2f}"
        pen.rectangle((left, top, right, bottom), outline=colour, width=unit)
        *_, width, height = pen.textbbox((unit, unit), caption, font_size=7 * unit)
        x, y = max(0, min(left, canvas.width - width)), max(0, top - height - unit)
        pen.rectangle((x, y, x + width + unit, y + height + unit), colour)
        pen.text((x + unit, y + unit), caption, "black", font_size=7 * unit)
    return np.asarray(canvas).transpose(2, 0, 1)[::-1]
