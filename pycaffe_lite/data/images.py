"""Image files as (C, H, W) bytes, in blue, green, red order. OpenCV does the work, as in Caffe."""

from typing import NamedTuple

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.errors import FileError, NetError
from pycaffe_lite.limits import MAX_ELEMENTS


class Sample(NamedTuple):
    image: Array
    label: int
    origin: str
    """The record or the line that it came from, for messages."""


def decode_image(content: bytes, color: bool | None = None) -> Array:
    """Three channels or one, by `color`. By default, the file's own channels and depth."""
    import cv2

    modes = {True: cv2.IMREAD_COLOR, False: cv2.IMREAD_GRAYSCALE, None: cv2.IMREAD_UNCHANGED}
    try:
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), modes[color])
    except cv2.error:
        pixels = None
    if pixels is None:
        raise FileError("it is not an image that OpenCV can read, or it is damaged")
    return _channels_first(pixels)


def encode_image(image: Array, extension: str) -> bytes:
    import cv2

    try:
        succeeded, content = cv2.imencode(f".{extension}", image.transpose(1, 2, 0))
        if succeeded:
            return content.tobytes()
    except cv2.error:
        pass
    raise FileError(f"OpenCV cannot encode it as '{extension}'")


def resize_image(image: Array, height: int, width: int) -> Array:
    """Bilinear, with no antialiasing."""
    import cv2

    return _channels_first(cv2.resize(image.transpose(1, 2, 0), (width, height)))


def checked_size(height: int, width: int, prefix: str) -> tuple[int, int] | None:
    """The size that the settings `<prefix>_height` and `<prefix>_width` ask for, if any."""
    if height == width == 0:
        return None
    if min(height, width) <= 0:
        raise NetError(f"give both {prefix}_height and {prefix}_width, above 0, or neither")
    if 3 * height * width > MAX_ELEMENTS:
        raise NetError(f"an image of {height} x {width} is too large for a blob")
    return height, width


def _channels_first(pixels: Array) -> Array:
    return np.atleast_3d(pixels).transpose(2, 0, 1)
