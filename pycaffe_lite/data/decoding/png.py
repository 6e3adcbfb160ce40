"""PNG files, as libpng reads them."""

import struct
import zlib

import numpy as np
from PIL.ImageFile import ImageFile

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.data.decoding.pixels import (
    layout,
    open_image,
    pixels_of,
    to_gray,
    unpacked_as,
    weighted_sum,
)

SIGNATURE = b"\x89PNG\r\n\x1a\n"

_CHUNK_START = struct.Struct(">I4s")
_NEEDED = (b"IHDR", b"PLTE", b"IDAT", b"IEND")
_USEFUL = (b"tRNS", b"gAMA", b"sRGB", b"eXIf")
_GRAY_WEIGHTS = (9797, 19234, 3737)
_SRGB_GAMMA = 0.45455
_LEAST_GAMMA_EFFECT = 0.05
_DEEP_TABLE_BITS = 11


def read(content: bytes, color: bool | None) -> tuple[ImageFile, Array]:
    image = open_image(content := _without_notes(content))
    if layout(image) == "LA;16B":  # Pillow would drop the low bytes.
        pixels = unpacked_as("RGBA", image).view(">u2").astype(np.uint16)[..., [0, 0, 0, 1]]
    else:
        pixels = pixels_of(image, content)
    if color is False and pixels.shape[2] > 1:
        gamma = _SRGB_GAMMA if "srgb" in image.info else image.info.get("gamma") or 1
        pixels = _gray(pixels[..., :3], gamma)
    return image, pixels


def _without_notes(content: bytes) -> bytes:
    """Drops comments and profiles, which Pillow may refuse, and tests the checksums it skips."""
    kept, start, name = [memoryview(SIGNATURE)], len(SIGNATURE), b""
    while name != b"IEND":
        if start + _CHUNK_START.size > len(content):
            raise ValueError("it is cut short")
        size, name = _CHUNK_START.unpack_from(content, start)
        chunk = memoryview(content)[start : (start := start + _CHUNK_START.size + size + 4)]
        if name in _NEEDED + _USEFUL and zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.append(chunk)
        elif name in _NEEDED:
            raise ValueError(f"its {name.decode()} chunk is cut short, or fails its checksum")
    return b"".join(kept)


def _gray(pixels: Array, gamma: float) -> Array:
    """If the file gives its gamma, colours are mixed as amounts of light."""
    if abs(gamma - 1) > _LEAST_GAMMA_EFFECT:
        mixed = _raised(to_gray(_raised(pixels, 1 / gamma), _GRAY_WEIGHTS), gamma)
        is_gray = (pixels == pixels[..., :1]).all(axis=2, keepdims=True)
        return np.where(is_gray, pixels[..., :1], mixed)
    if pixels.dtype == np.uint8:
        return (weighted_sum(pixels, _GRAY_WEIGHTS) >> 15).astype(np.uint8)
    return to_gray(pixels, _GRAY_WEIGHTS)


def _raised(values: Array, power: float) -> Array:
    """Raises to that power through a table. As in libpng, at most the top 11 bits count."""
    depth = 8 * values.itemsize
    bits = min(depth, _DEEP_TABLE_BITS)
    table = np.floor(np.linspace(0, 1, 2**bits) ** power * (2**depth - 1) + 0.5)
    return table.astype(values.dtype)[values >> (depth - bits)]
