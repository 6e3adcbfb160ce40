"""Making a database for AnnotatedData from a list of images and their annotation files."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.core.random import STREAM
from pycaffe_lite.data.annotations import READERS, Annotation, Object, Size
from pycaffe_lite.data.database import new_database
from pycaffe_lite.data.image_list import Entry, ImageLoader, read_image_list
from pycaffe_lite.data.images import decode_image, encode_image, resize_image
from pycaffe_lite.data.imageset import LONGEST_KEY, image_format
from pycaffe_lite.data.lists import Finder, numbered_lines, place
from pycaffe_lite.data.prefetch import load_each
from pycaffe_lite.errors import FileError, locating
from pycaffe_lite.files import StrPath
from pycaffe_lite.schema import messages as pb

_PAIR = re.compile(
    r"([^\t]+?) *\t\s*(.+)"  # A tab parts any two names.
    r"|(.+?\.[a-z]\w{1,3}) +(.+)"  # Otherwise the image's ends with its extension.
    r"|(\S+) +(\S+\.(?:xml|json|txt))",
    re.IGNORECASE,
)
_NO_LABEL = -1


def encode_scene(datum: pb.Datum, objects: Iterable[Object] | None) -> bytes:
    """Objects are grouped by label, in order of appearance, and numbered within each group."""
    record = pb.AnnotatedDatum(datum=datum, type=None if objects is None else "BBOX")
    groups = {}
    for label, (x1, y1, x2, y2), difficult in objects or ():
        if label not in groups:
            groups[label] = record.annotation_group.add(group_label=label).annotation
        box = pb.NormalizedBBox(xmin=x1, ymin=y1, xmax=x2, ymax=y2, difficult=difficult)
        groups[label].add(instance_id=len(groups[label]), bbox=box)
    return bytes(record.SerializeToString())


@dataclass(frozen=True)
class Annoset:
    """How to turn files into records."""

    label_type: str | None = "xml"
    """A key of READERS, or None if each line ends in a label for the whole image."""
    labels: dict[str, int] | None = None
    gray: bool = False
    size: Size | None = None
    min_dim: int = 0
    max_dim: int = 0
    """Images grow until the short side has the first, but the long one never exceeds this."""
    encoding: str | None = None
    """Records hold pixels, unless this names a format, or is "" for each file's own."""

    def convert(
        self,
        root_folder: StrPath,
        list_file: StrPath,
        database: StrPath,
        *,
        backend: str = "lmdb",
        shuffle: bool = False,
        check_size: bool = False,
        on_progress: Callable[[int], None] = lambda count: None,
    ) -> int:
        """Returns the number of records."""
        lines = self._read_list(list_file)
        lines = STREAM.shuffled(lines) if shuffle else lines
        loader = ImageLoader(Path(list_file), Finder(None, root_folder))
        first_shape = None
        with new_database(database, backend) as put:
            records = load_each(lambda line: self._record(loader, *line), lines)
            for number, ((entry, _), (value, shape)) in enumerate(zip(lines, records, strict=True)):
                if check_size and shape != (first_shape := first_shape or shape):
                    raise FileError(
                        f"{loader.origin(entry)}: it has shape {shape}, but the first {first_shape}"
                    )
                put(os.fsencode(f"{number:08}_{entry.name}")[:LONGEST_KEY], value)
                on_progress(number + 1)
        return len(lines)

    def _read_list(self, path: StrPath) -> list[tuple[Entry, str | None]]:
        """Each image, and its annotation file. An image that stands alone has no objects."""
        if self.label_type is None:
            return [(entry, None) for entry in read_image_list(path)]
        lines = []
        for number, line in numbered_lines(path):
            pair = _PAIR.fullmatch(line)
            image, annotation = filter(None, pair.groups()) if pair else (line, "")
            lines.append((Entry(image, _NO_LABEL, number), annotation or None))
        return lines

    def _record(self, loader: ImageLoader, entry: Entry, marks: str | None) -> tuple[bytes, Shape]:
        annotation = Annotation(loader.source, None, [])
        if marks and self.label_type:
            with locating(place(loader.source, entry.line)):
                path = loader.find(marks)
            annotation = READERS[self.label_type](path, entry.name)
        with loader.reading(entry) as content:
            stored = decode_image(content, origin=loader.origin(entry))
            image = decode_image(content, not self.gray, loader.origin(entry))
            # EXIF data has turned the image upright, but some labelling tools show it unturned.
            if annotation.size == stored.shape[1:] != image.shape[1:] and stored.dtype == np.uint8:
                image = decode_image(encode_image(stored, "bmp"), not self.gray)
            resized = resize_image(image, *self._new_size(*image.shape[1:]))
            datum = self._datum(
                entry, resized, content if np.array_equal(stored, resized) else None
            )
        objects = annotation.objects(self.labels or {}, image.shape[1:])
        return encode_scene(datum, objects if self.label_type else None), resized.shape

    def _datum(self, entry: Entry, image: Array, file: bytes | None) -> pb.Datum:
        """`file` is the image's own, if that holds these very pixels."""
        channels, height, width = image.shape
        datum = pb.Datum(channels=channels, height=height, width=width, label=entry.label)
        datum.encoded = self.encoding is not None
        if self.encoding is None:
            datum.data = image.tobytes()
        else:
            own = image_format(Path(entry.name).suffix)
            wanted = image_format(self.encoding) or own
            datum.data = file if file and wanted == own else encode_image(image, wanted)
        return datum

    def _new_size(self, height: int, width: int) -> Size:
        if not (self.min_dim or self.max_dim):
            return self.size or (height, width)
        scale = max(1, self.min_dim / min(height, width))
        if self.max_dim and int(scale * max(height, width)) > self.max_dim:
            scale = self.max_dim / max(height, width)
        return max(1, round(height * scale)), max(1, round(width * scale))
