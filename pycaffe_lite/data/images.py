"""Image files as (C, H, W) bytes, in blue, green, red order, with the pixels that Caffe gets.

Caffe reads and writes them with OpenCV. We use Pillow, and follow OpenCV's conventions.
"""

from io import BytesIO
from typing import Any, NamedTuple

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.errors import CaffeError, FileError, NetError
from pycaffe_lite.limits import MAX_ELEMENTS, require_memory

_ENCODERS: dict[str, dict[str, Any]] = {
    **{name: {"format": "JPEG", "quality": 95} for name in ("jpg", "jpeg", "jpe")},
    **{name: {"format": "BMP"} for name in ("bmp", "dib")},
    **{name: {"format": "PPM"} for name in ("pgm", "ppm", "pnm")},
    **{name: {"format": "TIFF", "compression": "tiff_lzw"} for name in ("tif", "tiff")},
    "png": {"format": "PNG", "compress_level": 1},
    "webp": {"format": "WEBP", "lossless": True},
    "jp2": {"format": "JPEG2000"},
    "avif": {"format": "AVIF", "quality": 95},
    "gif": {"format": "GIF"},
}
_WHOLE_WEIGHT = np.float32(2048)
_WORKING_BYTES = 32
"""For each pixel of a resized image."""


class Sample(NamedTuple):
    image: Array
    label: float | None
    """None if its record has labels in a form that we cannot read."""
    origin: str
    """The record or the line that it came from, for messages."""


def decode_image(content: bytes, color: bool | None = None, origin: str = "an image") -> Array:
    """Three channels or one, by `color`, as bytes, and turned upright as its EXIF data says.

    By default, the file's own channels, depth and orientation.
    """
    from pycaffe_lite.data.decoding import decode  # Only now is Pillow needed.

    try:
        return decode(content, color, origin).transpose(2, 0, 1)
    except CaffeError:
        raise
    except Exception as error:  # Pillow has no one type of error for damaged files.
        raise FileError(f"it is not an image that can be read, or it is damaged: {error}") from None


def encode_image(image: Array, extension: str, **options: Any) -> bytes:
    from PIL import Image

    if extension not in _ENCODERS:
        raise FileError(f"cannot encode it as '{extension}', only as {', '.join(_ENCODERS)}")
    pixels, content = image[0] if len(image) == 1 else np.dstack(list(image[::-1])), BytesIO()
    try:
        Image.fromarray(pixels).save(content, **_ENCODERS[extension] | options)
    except (OSError, KeyError, ValueError) as error:
        raise FileError(f"cannot encode it as '{extension}': {error}") from None
    return content.getvalue()


def resize_image(image: Array, height: int, width: int) -> Array:
    """Bilinear, with no antialiasing, and rounded at each step as OpenCV rounds it."""
    if image.shape[1:] == (height, width):
        return image
    need = _WORKING_BYTES * height * width
    require_memory(need, f"resizing to {height} x {width}", NetError)
    columns, across = _neighbours(image.shape[2], width, snap_to_edges=True)
    rows, down = _neighbours(image.shape[1], height, snap_to_edges=False)
    used, rows = np.unique(rows, return_inverse=True)
    result = np.empty((len(image), height, width), np.uint8)
    for plane, target in zip(image, result, strict=True):
        # NumPy gathers whole rows fastest, so the plane is turned for the mix along x.
        turned = np.ascontiguousarray(plane[used].T)
        mixed = turned[columns[0]] * across[0]
        mixed += turned[columns[1]] * across[1]
        mixed >>= 4
        pair = np.ascontiguousarray(mixed.T)[rows]
        pair *= down
        pair >>= 16
        target[...] = (pair[0] + pair[1] + 2) >> 2
    return result


def _neighbours(old: int, new: int, *, snap_to_edges: bool) -> tuple[Array, Array]:
    """The old places on either side of each new one, as (2, new), and their weights."""
    positions = ((np.arange(new) + 0.5) * (1 / (new / old)) - 0.5).astype(np.float32)
    if snap_to_edges:
        positions = positions.clip(0, old - 1)
    before = np.floor(positions)
    fractions = positions - before
    weights = np.rint(np.stack([1 - fractions, fractions]) * _WHOLE_WEIGHT).astype(np.int32)
    return (before.astype(int) + np.arange(2)[:, None]).clip(0, old - 1), weights[..., None]


def checked_size(height: int, width: int, prefix: str) -> tuple[int, int] | None:
    """The size that the settings `<prefix>_height` and `<prefix>_width` ask for, if any."""
    if height == width == 0:
        return None
    if min(height, width) <= 0:
        raise NetError(f"give both {prefix}_height and {prefix}_width, above 0, or neither")
    if 3 * height * width > MAX_ELEMENTS:
        raise NetError(f"an image of {height} x {width} is too large for a blob")
    return height, width
