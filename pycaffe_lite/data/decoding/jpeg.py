"""JPEG files."""

import logging
from contextlib import suppress
from functools import cache

import numpy as np
from PIL.ImageFile import ImageFile

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.data.decoding.pixels import open_image, to_gray

SIGNATURE, _END = b"\xff\xd8\xff", b"\xff\xd9"


def read(content: bytes, color: bool | None, origin: str) -> tuple[ImageFile, Array]:
    """A file that is cut after its header is given an end, as libjpeg gives it one in Caffe."""
    with suppress(OSError):
        return _read_whole(content, color)
    found = _read_whole(content + _END, color)
    _report_cut(origin)
    return found


def _read_whole(content: bytes, color: bool | None) -> tuple[ImageFile, Array]:
    image = open_image(content)
    if color is False:
        image.draft("L", None)  # The brightness that the file stores, not a mix of its colours.
    pixels = np.atleast_3d(np.asarray(image))
    if image.mode == "CMYK":
        inks, light = pixels[..., :3].astype(np.uint16), 255 - pixels[..., 3:]
        pixels = (light - (inks * light >> 8)).astype(np.uint8)
    return image, to_gray(pixels) if color is False else pixels


@cache  # Once is enough for each file.
def _report_cut(origin: str) -> None:
    message = "%s: this JPEG ends early. Any pixels that it lacks are filled in, as in Caffe"
    logging.getLogger("pycaffe_lite").warning(message, origin)
