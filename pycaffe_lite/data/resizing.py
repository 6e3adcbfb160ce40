"""What `resize_param` does to an image and to its boxes."""

from typing import Any

import numpy as np

from pycaffe_lite.core import Array, NetError
from pycaffe_lite.data.images import checked_size
from pycaffe_lite.data.resampling import resample, to_bytes
from pycaffe_lite.schema import messages as pb

_PADDINGS: dict[str, Any] = {"MIRRORED": "reflect", "REPEAT_NEAREST": "edge"}


class Resize:
    """WARP stretches an image to the size. The other modes keep its proportions.

    FIT_LARGE_SIZE_AND_PAD fits it inside the size and pads it; FIT_SMALL_SIZE makes it cover that.
    """

    def __init__(self, p: pb.ResizeParameter) -> None:
        if not (p.height and p.width):
            raise NetError("resize_param needs a height and a width")
        checked_size(p.height, p.width, "resize")
        self.settings, self.size = p, (p.height, p.width)
        self.pads = p.resize_mode == p.FIT_LARGE_SIZE_AND_PAD
        self.covers = p.resize_mode == p.FIT_SMALL_SIZE
        self.methods = [p.Interp_mode.Name(mode) for mode in p.interp_mode] or ["LINEAR"]
        self.unit = None
        """If given, boxes are in multiples of this (x, y, x, y) in pixels, and not of the image."""
        if self.covers and p.height_scale and p.width_scale:
            self.unit = np.array([p.width_scale, p.height_scale] * 2, np.float32)

    def output_size(self, height: int, width: int) -> tuple[int, int]:
        return self.size if self.pads else self._unpadded_size(height, width)

    def apply(self, image: Array, random: np.random.Generator) -> Array:
        height, width = self._unpadded_size(*image.shape[1:])
        image = resample(image, height, width, self.methods[random.integers(len(self.methods))])
        return self._padded(image) if self.pads else image

    def move(self, boxes: Array, height: int, width: int) -> Array:
        """From fractions of an image of that size to fractions of the resized one."""
        boxes = np.hstack([boxes[:, :2].clip(min=0), boxes[:, 2:].clip(max=1)])
        return (boxes - 0.5) * self._filled(height, width) + 0.5 if self.pads else boxes

    def undo(self, boxes: Array, height: int, width: int) -> Array:
        """From a net's boxes to fractions of the original image, which has that size."""
        if self.unit is not None:
            return boxes * self.unit / np.array([width, height] * 2, np.float32)
        return (boxes - 0.5) / self._filled(height, width) + 0.5 if self.pads else boxes

    def _unpadded_size(self, height: int, width: int) -> tuple[int, int]:
        new_height, new_width = self._scaled(height, width)
        return max(1, int(new_height)), max(1, int(new_width))

    def _scaled(self, height: int, width: int) -> tuple[float, float]:
        """In float32, as in the fork, since that decides how the sides are rounded down."""
        if not (self.pads or self.covers):
            return self.size
        new_height, new_width = np.array(self.size, np.float32)
        aspect, new_aspect = np.float32(width) / np.float32(height), new_width / new_height
        if aspect > new_aspect if self.pads else aspect < new_aspect:
            return new_width / aspect, new_width
        return new_height, aspect * new_height

    def _filled(self, height: int, width: int) -> Array:
        """The share of the padded image that the picture fills, as (x, y, x, y)."""
        return np.tile(np.divide(self._scaled(height, width), self.size, dtype=np.float32)[::-1], 2)

    def _padded(self, image: Array) -> Array:
        spare = np.subtract(self.size, image.shape[1:])
        margins = [(n // 2, n - n // 2) for n in spare]
        if mode := _PADDINGS.get(pb.enum_name(self.settings, "pad_mode")):
            return np.pad(image, [(0, 0), *margins], mode)
        values = per_channel(self.settings.pad_value, len(image), "pad_value")
        return np.stack(
            [np.pad(x, margins, constant_values=v) for x, v in zip(image, values, strict=True)]
        )


def per_channel(values: Any, channels: int, field: str) -> Array:
    """Bytes, from a setting that is given once, or for each channel, or else is 0."""
    if len(values) not in (0, 1, channels):
        raise NetError(f"{field} has {len(values)} values for {channels} channels")
    return np.broadcast_to(to_bytes(np.array(values or [0], np.float32)), channels)
