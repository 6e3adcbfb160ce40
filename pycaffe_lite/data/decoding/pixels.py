"""What Pillow finds in a file, as (H, W, C) arrays: grey, RGB or RGBA, at the file's own depth."""

import re
import sys
from contextlib import suppress
from io import BytesIO

import numpy as np
from PIL import Image
from PIL.ImageFile import ImageFile

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.errors import FileError
from pycaffe_lite.limits import require_memory

# For some other formats, Pillow would start a program. TGA has no signature, so it is tried last.
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "TIFF", "WEBP", "JPEG2000", "AVIF", "SUN")
_RARE_FORMATS = ("PCX", "SGI", "ICO", "TGA")
_MOST_PIXELS = 2**30
_BYTES_PER_PIXEL = 12
"""Pillow's copy, and ours."""
_DEEP_COLOR = re.compile(r"(RGB[AX]?;16)([BLN])")
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def open_image(content: bytes) -> ImageFile:
    """Reads only the header. `Image.open` would refuse the largest of today's photographs."""
    Image.preinit()
    for name in (*_FORMATS, *_RARE_FORMATS):
        if name not in Image.OPEN:
            Image.init()
        opener, recognises = Image.OPEN.get(name, (None, None))
        if opener and (recognises is None or recognises(content[:16]) is True):
            with suppress(SyntaxError):
                return _within_limits(opener(BytesIO(content), ""))
    raise ValueError("its header is of no known format")


def _within_limits(image: ImageFile) -> ImageFile:
    """A tiny file can declare any size."""
    what = f"an image of {image.height} x {image.width}"
    if (count := image.height * image.width) > _MOST_PIXELS:
        raise FileError(f"{what} has more than the {_MOST_PIXELS:,} pixels that it may")
    require_memory(_BYTES_PER_PIXEL * count, what, FileError)
    return image


def pixels_of(image: ImageFile, content: bytes) -> Array:
    if image.tile and _DEEP_COLOR.fullmatch(layout(image)):
        # Pillow keeps the high byte of 16-bit colour. Told the wrong byte order, it keeps the low.
        other_order = _DEEP_COLOR.sub(lambda m: m[1] + _OTHER_BYTE[m[2]], layout(image))
        low = unpacked_as(other_order, open_image(content))
        return np.asarray(image).astype(np.uint16) << 8 | low
    if image.mode in ("1", "L"):
        mode = "L"
    elif image.mode.startswith(("I", "F")):
        mode = image.mode
    else:
        mode = "RGBA" if image.has_transparency_data else "RGB"
    pixels = np.atleast_3d(np.asarray(image if mode == image.mode else image.convert(mode)))
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def layout(image: ImageFile) -> str:
    """Pillow's name for how the file packs a pixel. Ask before the pixels are loaded."""
    args = image.tile[0].args
    return str(args[0] if isinstance(args, tuple) else args)


def unpacked_as(packing: str, image: ImageFile) -> Array:
    """The pixels, as if that were the file's `layout`."""
    image.tile = [
        tile._replace(args=(packing, *tile.args[1:]) if isinstance(tile.args, tuple) else packing)
        for tile in image.tile
    ]
    return np.atleast_3d(np.asarray(image))


def to_gray(pixels: Array, weights: tuple[int, int, int] = (9798, 19234, 3736)) -> Array:
    """The weights of red, green and blue add up to 2¹⁵. By default they are OpenCV's decoders'."""
    if pixels.shape[2] == 1:
        return pixels
    return ((weighted_sum(pixels, weights) + 2**14) >> 15).astype(pixels.dtype)


def weighted_sum(pixels: Array, weights: tuple[int, int, int]) -> Array:
    red, green, blue = (pixels[..., i : i + 1] * np.uint32(w) for i, w in enumerate(weights))
    return red + green + blue
