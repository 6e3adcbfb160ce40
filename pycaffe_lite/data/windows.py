"""R-CNN's window files: boxes in images, sampled at random and warped to a square."""

import re
from collections.abc import Iterator
from math import copysign, floor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.core.random import RandomStream
from pycaffe_lite.data.cursor import Bookmark
from pycaffe_lite.data.image_list import Entry, ImageLoader
from pycaffe_lite.data.images import decode_image, resize_image
from pycaffe_lite.data.lists import numbered_lines, place, whole_number
from pycaffe_lite.data.transform import Transform
from pycaffe_lite.errors import FileError, NetError
from pycaffe_lite.schema import messages as pb

_HEADING = re.compile(r"#\s*\d+")
_WINDOW = np.dtype(
    [("image", "i4"), ("line", "i4"), ("label", "i4"), ("overlap", "f4"), ("box", "i4", 4)]
)
_SIZE_WORDS, _WINDOW_WORDS = 4, 6


class LabelledBox(NamedTuple):
    entry: Entry
    box: list[int]
    """x1, y1, x2, y2, with both ends inside."""
    mirrored: bool


class WindowCursor:
    """Draws a batch's background windows, then its foreground ones, with replacement."""

    def __init__(
        self, path: Path, p: pb.WindowDataParameter, mirror: bool, stream: RandomStream
    ) -> None:
        self._fg_fraction, self._mirror, self._stream = np.float32(p.fg_fraction), mirror, stream
        self._names, windows = _read_window_file(path)
        is_object = windows["overlap"] >= p.fg_threshold
        objects = windows[is_object]
        if len(unlabelled := objects[objects["label"] <= 0]):
            line = unlabelled["line"][0]
            raise FileError(f"{place(path, line)}: a foreground window needs a class above 0")
        background = windows[~is_object & (windows["overlap"] < p.bg_threshold)]
        background["label"] = 0
        self._pools = {"background": background, "foreground": objects}
        for kind, count in self._counts(p.batch_size).items():
            if count and not len(self._pools[kind]):
                raise NetError(f"a batch needs {count} {kind} windows, but {path} has none")

    def read(self, count: int) -> list[LabelledBox]:
        return [self._draw(kind) for kind, n in self._counts(count).items() for _ in range(n)]

    def bookmark(self) -> Bookmark:
        return {"sampling_stream": self._stream.save()}

    def restore(self, progress: pb.LayerProgress) -> None:
        if progress.HasField("sampling_stream"):
            self._stream.restore(progress.sampling_stream)

    def _counts(self, batch_size: int) -> dict[str, int]:
        objects = int(np.float32(batch_size) * self._fg_fraction)
        return {"background": batch_size - objects, "foreground": objects}

    def _draw(self, kind: str) -> LabelledBox:
        pool = self._pools[kind]
        image, line, label, _, box = pool[self._stream.word() % len(pool)].item()
        mirrored = self._mirror and self._stream.word() % 2 == 1
        return LabelledBox(Entry(self._names[image], label, line), box.tolist(), mirrored)


class Warp:
    """Cuts a window out, with its context, and resizes it. Beyond the image's edge it is 0."""

    def __init__(self, p: pb.WindowDataParameter, transform: Transform, loader: ImageLoader):
        self._loader, self._size, self._scale = loader, transform.crop, p.scale
        self._square, self._context_pad = p.crop_mode == "square", p.context_pad
        shape = (3, self._size, self._size)
        if (mean := transform.mean_image) is None:
            transform.output_shape(shape)
            values = transform.mean_values
            self._mean = np.broadcast_to(values if len(values) else np.float32(0), shape)
        else:
            start = max(0, mean.shape[-1] - self._size) // 2 if mean.ndim == 3 else 0
            window = slice(start, start + self._size)
            self._mean = mean[:, window, window] if mean.ndim == 3 else mean
            if self._mean.shape != shape:
                raise NetError(f"the mean has shape {mean.shape}, too small for a crop of {shape}")

    def __call__(self, window: LabelledBox) -> tuple[Array, int]:
        """The crop, with its mean and scale applied, and its label."""
        with self._loader.reading(window.entry) as content:
            image = decode_image(content, True, repr(window.entry.name))
            x1, y1, x2, y2 = self._with_context(window.box, *image.shape[1:])
            rows, down = self._fit(y1, y2, image.shape[1], mirrored=False)
            columns, across = self._fit(x1, x2, image.shape[2], window.mirrored)
        warped = resize_image(
            image[:, rows, columns], down.stop - down.start, across.stop - across.start
        )
        crop = np.zeros(self._mean.shape, np.float32)
        crop[:, down, across] = warped[..., ::-1] if window.mirrored else warped
        crop[:, down, across] -= self._mean[:, down, across]
        return crop * np.float32(self._scale), window.entry.label

    def _with_context(self, box: list[int], height: int, width: int) -> list[int]:
        """In single precision, so that it rounds to the pixels that Caffe's does."""
        x1, y1, x2, y2 = box
        if not (self._context_pad or self._square):
            if not (0 <= x1 <= x2 < width and 0 <= y1 <= y2 < height):
                raise FileError(f"the window {box} is not within its {width} x {height} pixels")
            return box
        halves = np.array([x2 - x1 + 1, y2 - y1 + 1], np.float32) / 2
        centre = np.array([x1, y1], np.float32) + halves
        growth = np.float32(self._size) / np.float32(self._size - 2 * self._context_pad)
        reach = (halves.max() if self._square else halves) * growth
        return [_round(edge) for edge in (*(centre - reach), *(centre + reach))]

    def _fit(self, first: int, last: int, length: int, mirrored: bool) -> tuple[slice, slice]:
        """Along one axis: the part of a window that is in the image, and its place in the crop."""
        start, stop = max(first, 0), min(last + 1, length)
        if start < stop:
            scale = np.float32(self._size) / np.float32(last - first + 1)
            margin = _round(np.float32(last + 1 - stop if mirrored else start - first) * scale)
            end = min(margin + _round(np.float32(stop - start) * scale), self._size)
            if margin < end:
                return slice(start, stop), slice(margin, end)
        raise FileError("the window covers none of it")


def _round(value: np.float32) -> int:
    """Halves go away from zero, as in C."""
    return int(copysign(floor(abs(float(value)) + 0.5), value))


def _read_window_file(path: Path) -> tuple[list[str], Array]:
    """Each image has `# index`, its name, channels, height, width, a count, and the windows."""
    names: list[str] = []
    windows = []
    for heading, lines in _sections(path):
        words = [(number, word) for number, line in lines[1:] for word in line.split()]
        if len(words) < _SIZE_WORDS:
            raise FileError(
                f"{place(path, heading)}: this needs to be followed by an image's name on a line "
                "of its own, then its channels, height, width and number of windows"
            )
        *_, count = (_whole(path, *word) for word in words[:_SIZE_WORDS])
        if (found := len(words) - _SIZE_WORDS) != count * _WINDOW_WORDS:
            raise FileError(
                f"{place(path, words[_SIZE_WORDS - 1][0])}: {count} windows take "
                f"{count * _WINDOW_WORDS} numbers (class overlap x1 y1 x2 y2), but {found} follow"
            )
        rows = []
        for at in range(_SIZE_WORDS, len(words), _WINDOW_WORDS):
            label, overlap, *corners = words[at : at + _WINDOW_WORDS]
            box = [_whole(path, *corner) for corner in corners]
            rows.append((len(names), label[0], _whole(path, *label), _overlap(path, *overlap), box))
        names.append(lines[0][1])
        windows.append(np.array(rows, _WINDOW))
    return names, np.concatenate(windows)


def _sections(path: Path) -> Iterator[tuple[int, list[tuple[int, str]]]]:
    """The line number of each heading, and the lines under it."""
    heading, lines = 0, list[tuple[int, str]]()
    for number, line in numbered_lines(path):
        if _HEADING.fullmatch(line):
            if heading:
                yield heading, lines
            heading, lines = number, []
        elif heading:
            lines.append((number, line))
        else:
            raise FileError(f"{place(path, number)}: a window file starts with '# 0', not {line!r}")
    yield heading, lines


def _whole(path: Path, line: int, word: str) -> int:
    if (value := whole_number(word)) is None:
        raise FileError(f"{place(path, line)}: {word!r} is not a whole number")
    return value


def _overlap(path: Path, line: int, word: str) -> float:
    try:
        if abs(value := float(word)) <= float(np.finfo(np.float32).max):
            return value
    except ValueError:
        pass
    raise FileError(f"{place(path, line)}: the overlap {word!r} is not a number")
