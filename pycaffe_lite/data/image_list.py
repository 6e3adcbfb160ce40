"""Lists with an image's name and its label on each line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from pycaffe_lite.core.random import RandomStream
from pycaffe_lite.data.cursor import Bookmark
from pycaffe_lite.data.images import Sample, decode_image, resize_image
from pycaffe_lite.data.lists import Finder, numbered_lines, place, whole_number
from pycaffe_lite.errors import FileError, locating
from pycaffe_lite.files import StrPath, read_bytes
from pycaffe_lite.schema import messages as pb


class Entry(NamedTuple):
    name: str
    label: int
    line: int


def read_unlabelled_list(path: StrPath) -> list[Entry]:
    """Each name with the label 0, as in Caffe. It is empty if any line has a label."""
    entries = []
    for number, line in numbered_lines(path):
        *name, last = line.rsplit(maxsplit=1)
        if name and whole_number(last) is not None:
            return []
        entries.append(Entry(line, 0, number))
    return entries


def read_image_list(path: StrPath) -> list[Entry]:
    """The label is a line's last word, so a name may have spaces in it."""
    entries = []
    for number, line in numbered_lines(path):
        *name, last = line.rsplit(maxsplit=1)
        if not name or (label := whole_number(last)) is None:
            raise FileError(
                f"{place(path, number)}: {line!r} does not end in a label; "
                "a line has an image's name, a space and a whole number"
            )
        entries.append(Entry(name[0], label, number))
    return entries


class ImageLoader(NamedTuple):
    """Reads the images that a list names. An error gives the list's line, and the image."""

    source: Path
    find: Finder
    color: bool = True
    size: tuple[int, int] | None = None

    def load(self, entry: Entry) -> Sample:
        with self.reading(entry) as content:
            image = decode_image(content, self.color, self.origin(entry))
        image = resize_image(image, *self.size) if self.size else image
        return Sample(image, entry.label, self.origin(entry))

    @contextmanager
    def reading(self, entry: Entry) -> Iterator[bytes]:
        """Gives the file's bytes, and names it in any error from the block."""
        with locating(place(self.source, entry.line)):
            content = read_bytes(self.find(entry.name))
        with locating(self.origin(entry)):
            yield content

    def origin(self, entry: Entry) -> str:
        return f"{place(self.source, entry.line)}: {entry.name!r}"


class ListCursor:
    """Goes through a list round and round. Given a stream, it shuffles before each round."""

    def __init__(self, entries: list[Entry], stream: RandomStream | None, start: int = 0) -> None:
        self._entries, self._stream, self._position = entries, stream, start
        self._order = list(range(len(entries)))
        self._shuffle: Bookmark = {}
        self._reshuffle()

    @property
    def next_entry(self) -> Entry:
        return self._entries[self._order[self._position]]

    def read(self, count: int) -> list[Entry]:
        entries = []
        for _ in range(count):
            entries.append(self.next_entry)
            self._position = (self._position + 1) % len(self._entries)
            if self._position == 0:
                self._reshuffle()
        return entries

    def bookmark(self) -> Bookmark:
        return {"position": self._position, **self._shuffle}

    def restore(self, progress: pb.LayerProgress) -> None:
        self._position = progress.position % len(self._entries)
        # The list may have been edited since, and then the saved order means nothing.
        if self._stream and sorted(progress.order) == list(range(len(self._entries))):
            self._stream.restore(progress.shuffle_stream)
            self._adopt(list(progress.order), self._stream)

    def _reshuffle(self) -> None:
        if self._stream:
            self._adopt(self._stream.shuffled(self._order), self._stream)

    def _adopt(self, order: list[int], stream: RandomStream) -> None:
        self._order = order
        self._shuffle = {"order": order, "shuffle_stream": stream.save()}
