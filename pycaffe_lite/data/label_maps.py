"""Images that have a label for each pixel, and the lists that name them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.data.image_list import Entry, ImageLoader
from pycaffe_lite.data.images import Sample, resize_image
from pycaffe_lite.data.lists import numbered_lines, place
from pycaffe_lite.errors import FileError


class Pair(NamedTuple):
    image: Sample
    labels: Sample
    """Its `image` is (1, H, W)."""

    def holding(self, image: Array, labels: Array) -> "Pair":
        return Pair(self.image._replace(image=image), self.labels._replace(image=labels))


def read_pair_list(path: Path) -> list[Entry]:
    """An entry's name is its whole line."""
    return [Entry(line, 0, number) for number, line in numbered_lines(path)]


def columns(entry: Entry) -> list[str]:
    """Spaces part them. If the line has a tab, only tabs do, so that names may have spaces."""
    parts = entry.name.split("\t" if "\t" in entry.name else None)
    return [part.strip() for part in parts if part.strip()]


def load_pair(loader: ImageLoader, entry: Entry) -> Pair:
    """The forks read labels as a grey image.

    A palette gives its colours' brightness, not its indices, and of 16 bits the upper 8 are kept.
    """
    if len(names := columns(entry)) != 2:
        raise FileError(
            f"{place(loader.source, entry.line)}: {entry.name!r} must be the names of an image "
            "and its label image; put a tab between names that have spaces"
        )
    image = loader.load(entry._replace(name=names[0]))
    return Pair(image, loader._replace(color=False).load(entry._replace(name=names[1])))


def load_resized(
    loader: ImageLoader, size: Shape | None, label_size: Shape | None, entry: Entry
) -> Pair:
    image, labels = pair = load_pair(loader, entry)
    if not size or not label_size:
        return pair
    return pair.holding(resize_image(image.image, *size), resize_labels(labels.image, *label_size))


def resize_labels(labels: Array, height: int, width: int) -> Array:
    """Takes the nearest pixel above and to the left, as OpenCV does. A mean would be no class."""
    rows, across = (
        np.minimum((np.arange(new) * (1 / (new / old))).astype(np.intp), old - 1)
        for old, new in zip(labels.shape[1:], (height, width), strict=True)
    )
    return labels[:, rows[:, None], across]
