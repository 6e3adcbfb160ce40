"""From an image file to the pixels that OpenCV gives, whose conventions differ by format."""

from contextlib import suppress

import numpy as np
from PIL import ExifTags, Image

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.data.decoding import jpeg, others, png
from pycaffe_lite.data.decoding.pixels import open_image
from pycaffe_lite.errors import FileError


def decode(content: bytes, color: bool | None, origin: str) -> Array:
    """(H, W, C), with colours in blue, green, red order."""
    if content.startswith(jpeg.SIGNATURE):
        image, pixels = jpeg.read(content, color, origin)
    elif content.startswith(png.SIGNATURE):
        image, pixels = png.read(content, color)
    else:
        image = open_image(content)
        pixels = others.read(image, content, color)
    if color is None:
        return pixels[..., [2, 1, 0, 3]] if pixels.shape[2] == 4 else pixels[..., ::-1]
    if pixels.dtype.kind in "iu" and pixels.itemsize == 2:
        pixels = (pixels >> 8).astype(np.uint8)
    if pixels.dtype != np.uint8:
        raise FileError(f"its pixels are {pixels.dtype}, which do not convert to bytes")
    pixels = _upright(pixels, image.info.get("exif"))
    return pixels.repeat(3, axis=2) if color and pixels.shape[2] == 1 else pixels[..., 2::-1]


def _upright(pixels: Array, exif: bytes | None) -> Array:
    orientation = None
    with suppress(Exception):  # Broken EXIF data is common, and does not harm the pixels.
        if exif:
            (tags := Image.Exif()).load(exif)
            orientation = tags.get(ExifTags.Base.Orientation)
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels
