"""Making a database from a list of image files."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.core.random import STREAM
from pycaffe_lite.data.database import new_database
from pycaffe_lite.data.datum import encode_file_record, encode_record
from pycaffe_lite.data.image_list import Entry, ImageLoader, read_image_list
from pycaffe_lite.data.images import decode_image, encode_image
from pycaffe_lite.data.lists import Finder
from pycaffe_lite.data.prefetch import load_each
from pycaffe_lite.errors import FileError, locating
from pycaffe_lite.files import StrPath

LONGEST_KEY = 511  # LMDB's limit.


def convert_imageset(
    root_folder: StrPath,
    list_file: StrPath,
    database: StrPath,
    *,
    backend: str = "lmdb",
    gray: bool = False,
    shuffle: bool = False,
    size: tuple[int, int] | None = None,
    check_size: bool = False,
    encoding: str | None = None,
    on_progress: Callable[[int], None] = lambda count: None,
) -> int:
    """Returns the number of records. `size` is (height, width).

    Records hold pixels, unless `encoding` names a format such as "png", or is "" for each file's
    own.
    """
    entries = read_image_list(list_file)
    entries = STREAM.shuffled(entries) if shuffle else entries
    loader = ImageLoader(Path(list_file), Finder(None, root_folder), not gray, size)
    first_shape = None
    with new_database(database, backend) as put:
        converted = load_each(partial(_convert, loader, encoding), entries)
        for number, (entry, (value, shape)) in enumerate(zip(entries, converted, strict=True)):
            first_shape = first_shape or shape
            if check_size and shape != first_shape:
                raise FileError(
                    f"{loader.origin(entry)}: it has shape {shape}, but the first {first_shape}"
                )
            put(os.fsencode(f"{number:08}_{entry.name}")[:LONGEST_KEY], value)
            on_progress(number + 1)
    return len(entries)


def _convert(loader: ImageLoader, encoding: str | None, entry: Entry) -> tuple[bytes, Shape]:
    """The record, and its image's shape."""
    own_format = image_format(Path(entry.name).suffix)
    wanted = None if encoding is None else image_format(encoding) or own_format
    if wanted == own_format and not loader.size:
        with loader.reading(entry) as content:
            stored = decode_image(content, origin=loader.origin(entry))
        if stored.dtype == np.uint8 and (loader.color or len(stored) == 1):
            shape = (3 if loader.color else 1, *stored.shape[1:])
            return encode_file_record(content, entry.label), shape
    (image, _, origin), label = loader.load(entry), entry.label
    if wanted is None:
        return encode_record(image, label, encoded=False), image.shape  # Caffe spells it out.
    with locating(origin):
        return encode_file_record(encode_image(image, wanted), label), image.shape


def image_format(extension: str) -> str:
    return extension.lower().lstrip(".").replace("jpeg", "jpg")
