"""The formats other than JPEG and PNG, wherever OpenCV's reading of them is not Pillow's."""

import numpy as np
from PIL.ExifTags import Base as Tag
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import TiffImageFile

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.data.decoding.pixels import layout, pixels_of, to_gray

_MIXED_AFTER_DECODING = ("WEBP", "GIF", "JPEG2000", "AVIF")
_GRAY_WEIGHTS_AFTER_DECODING = (9798, 19235, 3735)
_BMP_MASKS = {"BGR;15": (0xF8, 0xF8, 0xF8), "BGR;16": (0xF8, 0xFC, 0xF8)}
_UNASSOCIATED_ALPHA = (2,)


def read(image: ImageFile, content: bytes, color: bool | None) -> Array:
    if isinstance(image, TiffImageFile):
        pixels = _tiff(image, content, as_bytes=color is not None)
    elif image.format == "PPM" and image.mode != "1" and image.tile[0].codec_name != "raw":
        pixels = _netpbm(image, content)
    elif image.format == "PPM" and image.mode == "I":
        pixels = pixels_of(image, content).astype(np.uint16)
    elif image.format == "GIF":
        pixels = _gif(image, content)
    elif image.format == "BMP" and (masks := _BMP_MASKS.get(layout(image))):
        pixels = pixels_of(image, content) & np.array(masks, np.uint8)  # OpenCV leaves low bits 0.
    else:
        pixels = pixels_of(image, content)
    if color is not False:
        return pixels
    if image.format in _MIXED_AFTER_DECODING:
        return to_gray(pixels, _GRAY_WEIGHTS_AFTER_DECODING)
    return to_gray((pixels >> 8).astype(np.uint8) if pixels.dtype == np.uint16 else pixels)


def _tiff(image: TiffImageFile, content: bytes, as_bytes: bool) -> Array:
    pixels = pixels_of(image, content)
    if image.mode == "I":  # Pillow widens these.
        pixels = pixels.astype(f"i{image.tag_v2[Tag.BitsPerSample][0] // 8}")
    if image.mode == "CMYK":
        return np.dstack([pixels, np.full_like(pixels[..., 0], 255)])
    if image.mode == "LA":
        return pixels[..., :1]
    if as_bytes and pixels.dtype == np.uint16 and pixels.shape[2] > 1:
        pixels = np.rint(pixels / 257).astype(np.uint8)
    if pixels.dtype == np.uint8 and image.tag_v2.get(Tag.ExtraSamples) == _UNASSOCIATED_ALPHA:
        on_black = np.rint(pixels[..., :3] * (pixels[..., 3:] / 255)).astype(np.uint8)
        pixels = np.dstack([on_black, pixels[..., 3:]])
    return pixels


def _gif(image: ImageFile, content: bytes) -> Array:
    """What is transparent has the background's colour."""
    pixels = pixels_of(image, content)
    if pixels.shape[2] == 4:
        palette, at = image.getpalette() or [], 3 * image.info.get("background", 256)
        background = np.array([*(palette[at : at + 3] or [0, 0, 0]), 0], np.uint8)
        pixels = np.where(pixels[..., 3:], pixels, background)
    return pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels


def _netpbm(image: ImageFile, content: bytes) -> Array:
    """Pillow would stretch any range of values. OpenCV does so only to bytes written as text."""
    codec, _, start, args = image.tile[0]
    assert isinstance(args, tuple)
    largest, shape = args[1], (image.height, image.width, len(image.getbands()))
    kind, count = np.dtype(np.uint8 if largest < 256 else np.uint16), int(np.prod(shape))
    if codec == "ppm_plain":
        words = (
            word for line in content[start:].splitlines() for word in line.split(b"#")[0].split()
        )
        values = np.fromiter(map(int, words), int, count).clip(0, largest)
        values = values * 255 // largest if largest < 256 else values
    else:
        values = np.frombuffer(content, kind.newbyteorder(">"), count, start)
    return values.astype(kind).reshape(shape)
