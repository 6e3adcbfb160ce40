"""Files that say where an image's objects are: PASCAL VOC's XML, COCO's JSON, and plain text."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from math import isfinite
from pathlib import Path, PureWindowsPath
from threading import Lock
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from pycaffe_lite.data.lists import whole_number
from pycaffe_lite.errors import FileError, locating, suggestion
from pycaffe_lite.files import StrPath, read_bytes, read_text
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import parse_file

Size = tuple[int, int]
"""A height and a width."""
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


class Object(NamedTuple):
    label: int
    box: Iterable[float]
    """(x1, y1, x2, y2), in fractions of the image."""
    difficult: bool


class _Mark(NamedTuple):
    """An object, as its file gives it."""

    place: str
    names: list[str] | int
    """What the label map may call it, or else its label."""
    corners: list[float]
    """In pixels."""
    difficult: bool = False


class Annotation(NamedTuple):
    path: Path
    size: Size | None
    """That of the image that was marked, if the file tells it."""
    marks: list[_Mark]

    def objects(self, labels: dict[str, int], actual: Size) -> list[Object]:
        height, width = size = self.size or actual
        if size != actual:
            _warn(
                f"{self.path} is for an image of {width} x {height}, "
                f"not {actual[1]} x {actual[0]}; its boxes are scaled to fit"
            )
        objects = []
        for mark in self.marks:
            with locating(place := f"{self.path}, {mark.place}"):
                if doubt := _check_box(mark.corners, size):
                    _warn(f"{place}: {doubt}")
                box = np.divide(mark.corners, [width, height] * 2, dtype=np.float32)
                objects.append(Object(_label(mark.names, labels), box, mark.difficult))
        return objects


def read_label_map(path: StrPath, *, strict: bool = False) -> dict[str, int]:
    """Labels by name. Several names may share a label. Unless `strict`, a name's last one holds."""
    labels: dict[str, int] = {}
    for item in parse_file(path, pb.LabelMap()).item:
        if not item.HasField("label") or item.label < 0:
            raise FileError(f"{path}: the item '{item.name}' needs a label of at least 0")
        if strict and item.name in labels:
            raise FileError(f"{path}: the name '{item.name}' appears twice")
        labels[item.name] = item.label
    return labels


def _read_xml(path: Path, image: str) -> Annotation:
    root = _xml_root(path)
    if root.tag != "annotation":
        raise FileError(f"{path}: its outermost element is <{root.tag}>, not <annotation>")
    marks = []
    for number, element in enumerate(root.iterfind("object"), 1):
        name = element.findtext("name", "").strip()
        with locating(f"{path}, {(place := f'object {number} ({name})')}"):
            corners = [_number(element.findtext(f"bndbox/{x}"), f"<{x}>") for x in _CORNERS]
        marks.append(
            _Mark(place, [name], corners, element.findtext("difficult", "").strip() == "1")
        )
    return Annotation(path, _size(root.findtext("size/height"), root.findtext("size/width")), marks)


def _xml_root(path: Path) -> ElementTree.Element:
    content = read_bytes(path)
    try:
        return ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError):
        # Labelling tools write the image's path in the system's encoding, without saying which.
        text = content.decode("utf-8-sig", "replace")
    try:
        return ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, ValueError) as error:
        raise FileError(f"{path} is not valid XML: {error}") from None


def _read_json(path: Path, image: str) -> Annotation:
    """The fork's file for one image, or COCO's own for a whole set."""
    try:
        with _ONE_READER:
            by_image, names = _json_index(path, path.stat().st_mtime_ns)
        if (found := by_image.get(None) or by_image.get(_base_name(image))) is None:
            raise FileError(f"{path} lists no image named '{_base_name(image)}'")
        # Files of one name may lie in different folders.
        found = [x for x in found if len(found) == 1 or _is_at(image, x[0]["file_name"])]
        if len(found) != 1:
            raise FileError(f"{path} has several images that may be '{image}'")
        about, entries = found[0]
        marks = []
        for number, entry in enumerate(entries, 1):
            with locating(f"{path}, {(place := f'object {number} of {image}')}"):
                if len(entry["bbox"]) != 4:
                    raise FileError("its bbox must be [x, y, width, height]")
                x, y, w, h = (np.float32(_number(n, "its bbox")) for n in entry["bbox"])
            kind = str(entry["category_id"])
            corners = np.array([x, y, x + w, y + h]).tolist()
            marks.append(_Mark(place, [kind, *names[kind]], corners, bool(entry.get("iscrowd"))))
        return Annotation(path, _size(about.get("height"), about.get("width")), marks)
    except KeyError as error:
        raise FileError(f"{path}: {error} is missing") from None
    except (TypeError, AttributeError):
        raise FileError(f"{path} is not laid out as COCO's annotations are") from None
    except (ValueError, RecursionError) as error:
        raise FileError(f"{path} is not valid JSON: {error}") from None


_ONE_READER = Lock()
"""A whole set's file is large, so only one thread should parse it."""


@lru_cache(maxsize=4)
def _json_index(path: Path, version: int) -> tuple[dict[str | None, Any], dict[str, list[str]]]:
    """Images with their entries, by file name or under None; and the categories' names."""
    content, names = json.loads(read_text(path)), defaultdict[str, list[str]](list)
    if "images" not in content:
        return {None: [(content.get("image", {}), content["annotation"])]}, names
    entries, images = defaultdict(list), defaultdict[str | None, Any](list)
    for entry in content.get("annotations", ()):
        entry.pop("segmentation", None)  # That is most of the file.
        entries[entry["image_id"]].append(entry)
    for about in content["images"]:
        images[_base_name(about["file_name"])].append((about, entries[about["id"]]))
    for category in content.get("categories", ()):
        names[str(category["id"])].append(category["name"])
    return images, names


def _base_name(name: str) -> str:
    return PureWindowsPath(name).name  # It splits at either kind of slash.


def _is_at(name: str, ending: str) -> bool:
    parts = PureWindowsPath(ending).parts
    return PureWindowsPath(name).parts[-len(parts) :] == parts


def _read_text(path: Path, image: str) -> Annotation:
    return Annotation(path, None, list(_text_marks(path)))


def _text_marks(path: Path) -> Iterator[_Mark]:
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (words := line.split()):
            continue
        with locating(f"{path}, line {number}"):
            if len(words) != 5 or (label := whole_number(words[0])) is None or label < 0:
                raise FileError(f"{line!r} is not a label and then {', '.join(_CORNERS)}")
            corners = list(map(_number, words[1:], _CORNERS))
        yield _Mark(f"line {number}", label, corners)


READERS: dict[str, Callable[[Path, str], Annotation]] = {
    "xml": _read_xml,
    "json": _read_json,
    "txt": _read_text,
}
"""Each takes the file, and the name of the image."""


def _number(text: Any, what: str) -> float:
    if text is None:
        raise FileError(f"{what} is missing")
    try:
        if isfinite(value := float(text)) and abs(value) < 2**31:
            return value
    except (ValueError, TypeError, OverflowError):
        pass
    raise FileError(f"{what} has {text!r}, which is not a number of pixels")


def _size(height: Any, width: Any) -> Size | None:
    size = whole_number(str(height)) or 0, whole_number(str(width)) or 0
    return size if min(size) > 0 else None


def _label(names: list[str] | int, labels: dict[str, int]) -> int:
    if isinstance(names, int):
        return names
    for name in names:
        if name in labels:
            return labels[name]
    raise FileError(f"the label map has no name '{names[0]}'{suggestion(names[-1], labels)}")


def _check_box(corners: list[float], size: Size) -> str | None:
    """Refuses one that must be a mistake. Public sets have lesser flaws, and those are returned."""
    (x1, y1, x2, y2), (height, width) = corners, size
    box = f"the box ({x1:g}, {y1:g}, {x2:g}, {y2:g})"
    if x1 > x2 or y1 > y2:
        raise FileError(f"{box} has {'xmin above xmax' if x1 > x2 else 'ymin above ymax'}")
    if x1 > width or y1 > height or min(x2, y2) < 0:
        raise FileError(f"{box} lies outside the image, which is {width} x {height}")
    if x1 == x2 or y1 == y2:
        return f"{box} has no area, so nets will not see it"
    if min(x1, y1) < 0 or round(x2) > width or round(y2) > height:
        return f"{box} reaches beyond the image, which is {width} x {height}"
    return None


def _warn(message: str) -> None:
    logging.getLogger("pycaffe_lite").warning("%s", message)
