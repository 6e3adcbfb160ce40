"""The names of a net's classes."""

import json
import os
import re
from collections.abc import Sequence

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.data.lists import numbered_lines
from pycaffe_lite.errors import FileError
from pycaffe_lite.export.onnx_graph import OnnxGraph
from pycaffe_lite.files import StrPath, as_text
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import parse_file

NAMES_KEY, DETECTED_KEY = "labels", "detected_labels"


def record_classes(
    source: StrPath | Sequence[str] | None, graph: OnnxGraph, first_output: Shape
) -> dict[str, str]:
    """Metadata, in JSON: the labels that a detector can give, and a name at each label's place."""
    detected = sorted({label for found in graph.candidates.values() for label in found.labels})
    metadata = {DETECTED_KEY: json.dumps(detected)} if detected else {}
    if source is not None:
        names = read_names(source, detected or range((*first_output, 0, 0)[1]))
        metadata[NAMES_KEY] = json.dumps(names)
    return metadata


def read_names(source: StrPath | Sequence[str], labels: Sequence[int] | None) -> list[str]:
    """A name for each label from 0. Lines may name all of those, or just the net's `labels`."""
    if isinstance(source, str | os.PathLike):
        origin, names = str(source), _from_file(source)
    else:
        origin, names = "the list of labels", list(map(str, source))
    labels = range(len(names)) if labels is None else labels
    places = range(max(labels, default=-1) + 1)
    if isinstance(names, dict):
        if unnamed := [label for label in labels if label not in names]:
            raise FileError(f"{origin} has no item with the label {unnamed[0]}")
    elif len(names) in (len(labels), len(places)):
        names = dict(zip(labels if len(names) == len(labels) else places, names, strict=True))
    else:
        raise FileError(f"{origin} has {len(names)} names, but the net has {len(labels)} classes")
    return [names.get(label, "background") for label in places]


def _from_file(path: StrPath) -> list[str] | dict[int, str]:
    lines = [line for _, line in numbered_lines(path)]
    if re.match(r"item\s*:?\s*\{", " ".join(x for x in lines if not x.startswith("#"))):
        return {x.label: x.display_name or x.name for x in parse_file(path, pb.LabelMap()).item}
    return [as_text(line.encode(errors="surrogateescape")) for line in lines]
