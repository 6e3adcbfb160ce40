"""The filters of `noise_param`, on (C, H, W) bytes in blue, green, red order."""

import numpy as np

from pycaffe_lite.core import Array, NetError
from pycaffe_lite.data.images import decode_image, encode_image
from pycaffe_lite.data.resampling import to_bytes
from pycaffe_lite.data.resizing import per_channel
from pycaffe_lite.dialects.ssd.distortion import to_hsv
from pycaffe_lite.schema import messages as pb

_LUMA = np.array([0.114, 0.587, 0.299], np.float32)
_BLUR_REACH, _BLUR_SIGMA = 3, 1.5
_CROSS = [[[0, 1, 0], [1, 1, 1], [0, 1, 0]]]
_POSTER_STEP = 64


class Noise:
    """Every filter that is switched on, in the fork's order."""

    def __init__(self, p: pb.NoiseParameter) -> None:
        self.settings = p
        for field in ("clahe", "convert_to_lab"):
            if getattr(p, field):
                raise NetError(f"noise_param's {field} is not supported")
        if not 0 <= p.saltpepper_param.fraction <= 1:
            raise NetError("saltpepper_param needs a fraction from 0 to 1")

    def apply(self, image: Array, random: np.random.Generator) -> Array:
        from scipy import ndimage  # It is slow to import.

        p = self.settings
        if len(image) not in (1, 3) or (p.convert_to_hsv and len(image) != 3):
            raise NetError(f"noise_param cannot work on {len(image)} channels")
        if p.decolorize:
            image = np.broadcast_to(_gray(image), image.shape)
        if p.gauss_blur:
            blur = {"radius": _BLUR_REACH, "mode": "mirror", "axes": (1, 2)}
            image = to_bytes(ndimage.gaussian_filter(image, _BLUR_SIGMA, output="f4", **blur))
        if p.hist_eq:  # Colours keep their distances from gray.
            gray = _gray(image)
            image = to_bytes(image + (_equalizing(gray) - np.arange(256)).take(gray))
        if p.jpeg > 0:
            image = through_jpeg(image, int(min(p.jpeg, 100)))
        if p.erode:
            image = ndimage.minimum_filter(image, footprint=_CROSS, mode="nearest")
        if p.posterize:
            image = image // _POSTER_STEP * _POSTER_STEP + _POSTER_STEP // 2
        if p.inverse:
            image = ~image
        if p.saltpepper:
            image, grains = image.copy(), int(p.saltpepper_param.fraction * image[0].size)
            rows, columns = random.integers(image.shape[1:], size=(grains, 2)).T
            colour = per_channel(p.saltpepper_param.value, len(image), "saltpepper_param")
            image[:, rows, columns] = colour[:, None]
        return np.stack(to_hsv(image)) if p.convert_to_hsv else image


def through_jpeg(image: Array, quality: int = 95) -> Array:
    return decode_image(encode_image(image, "jpg", quality=quality))


def _gray(image: Array) -> Array:
    return to_bytes(np.einsum("c,chw", _LUMA, image)) if len(image) == 3 else image[0]


def _equalizing(gray: Array) -> Array:
    """A new level for each, such that all are about equally common."""
    brighter = np.bincount(gray.ravel(), minlength=256).cumsum() - np.sum(gray == gray.min())
    return np.rint(brighter * (255 / brighter[-1])) if brighter[-1] else np.arange(256)
