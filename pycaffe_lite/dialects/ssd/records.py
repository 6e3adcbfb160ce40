"""Reading a database's records of images with their objects."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from pycaffe_lite.core import Array
from pycaffe_lite.data.database import Record
from pycaffe_lite.data.datum import decode_record
from pycaffe_lite.data.images import Sample
from pycaffe_lite.dialects.ssd.objects import COLUMNS
from pycaffe_lite.errors import FileError, locating
from pycaffe_lite.schema import messages as pb


class Scene(NamedTuple):
    sample: Sample
    objects: Array
    """Rows of the label blob."""
    is_encoded: bool
    is_annotated: bool
    """False if it has one label for the whole image instead."""


def decode_scene(record: Record, database: Path, color: bool | None) -> Scene:
    with locating(f"{database}, record {record[0].decode(errors='replace')!r}"):
        stored = _parse(record[1])
        objects = _objects(stored)
    datum = stored.datum
    image = record[0], datum.SerializeToString()
    sample = decode_record(image, database, color)
    # The fork stores a gray or transparent file as it is, but notes the channels that are wanted.
    if color is None and datum.encoded and len(sample.image) != datum.channels in (1, 3):
        sample = decode_record(image, database, datum.channels == 3)
    return Scene(sample, objects, datum.encoded, stored.HasField("type") or bool(len(objects)))


def _parse(value: bytes) -> pb.AnnotatedDatum:
    try:
        if (stored := pb.AnnotatedDatum.FromString(value)).HasField("datum"):
            return stored
    except DecodeError:
        pass
    raise FileError("it is not an AnnotatedDatum; convert_annoset makes a database of those")


def _objects(stored: pb.AnnotatedDatum) -> Array:
    rows = [
        (0, group.group_label, each.instance_id, b.xmin, b.ymin, b.xmax, b.ymax, b.difficult)
        for group in stored.annotation_group
        for each in group.annotation
        for b in [each.bbox]
    ]
    objects = np.array(rows, np.float32).reshape(-1, COLUMNS)
    if not np.isfinite(objects).all():
        raise FileError("one of its boxes has a corner that is not a finite number")
    return objects
