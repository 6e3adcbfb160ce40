"""Random changes of colour, on (C, H, W) bytes in blue, green, red order."""

import numpy as np

from pycaffe_lite.core import Array, NetError
from pycaffe_lite.data.resampling import to_bytes
from pycaffe_lite.schema import messages as pb

_TURN = 180
"""OpenCV keeps a hue in a byte, as half its angle in degrees."""
_FRACTION_BITS = 12
_LEVELS = np.arange(256, dtype=np.float32)
_SIXTHS = (_LEVELS * (6 / _TURN) + np.array([[1], [3], [5]], np.float32)) % 6
_DIMMING = np.minimum(_SIXTHS, 4 - _SIXTHS).clip(0, 1)
"""For each channel and hue, how far full saturation takes it below the brightest channel."""


class Distortion:
    """Brightness, saturation and hue, with contrast before or after the last two. Each may pass."""

    def __init__(self, p: pb.DistortionParameter) -> None:
        self._shuffling = p.random_order_prob
        self._changes = {
            "brightness": (p.brightness_prob, -p.brightness_delta, p.brightness_delta),
            "contrast": (p.contrast_prob, p.contrast_lower, p.contrast_upper),
            "saturation": (p.saturation_prob, p.saturation_lower, p.saturation_upper),
            "hue": (p.hue_prob, -p.hue_delta, p.hue_delta),
        }
        for name, (chance, low, high) in self._changes.items():
            is_shift = name in ("brightness", "hue")
            if chance > 0 and not (low <= high < np.inf and (is_shift or low >= 0)):
                rule = f"{name}_delta" if is_shift else f"{name}_lower <= {name}_upper"
                raise NetError(f"distort_param needs 0 <= {rule}")

    def apply(self, image: Array, random: np.random.Generator) -> Array:
        brightness, contrast, saturation, hue = (
            random.uniform(low, high) if random.random() < chance else None
            for chance, low, high in self._changes.values()
        )
        is_contrast_first = random.random() < 0.5
        if brightness is not None:
            image = to_bytes(_LEVELS + brightness).take(image)
        if contrast is not None and is_contrast_first:
            image = to_bytes(_LEVELS * contrast).take(image)
        if len(image) == 3 and (saturation, hue) != (None, None):
            hues, saturations, values = to_hsv(image)
            if saturation is not None:
                saturations = to_bytes(_LEVELS * saturation).take(saturations)
            if hue is not None:  # As in the fork, it stops at 0 and does not wrap round.
                hues = to_bytes(_LEVELS + hue).take(hues)
            image = _from_hsv(hues, saturations, values)
        if contrast is not None and not is_contrast_first:
            image = to_bytes(_LEVELS * contrast).take(image)
        return random.permutation(image) if random.random() < self._shuffling else image


def to_hsv(image: Array) -> tuple[Array, Array, Array]:
    image = np.ascontiguousarray(image)
    values = image.max(0)
    spread = values - image.min(0)
    blue, green, red = image.astype(np.int16)
    # The hue lies in the third of the circle around the brightest channel.
    lean = np.where(green == values, blue - red, red - green + 2 * spread.astype(np.int16))
    lean = np.where(red == values, green - blue, lean + 2 * spread.astype(np.int16))
    hues = _ratio(lean, spread, _TURN // 6)
    hues += (hues < 0) * np.int32(_TURN)
    return hues.astype(np.uint8), _ratio(spread, values, 255).astype(np.uint8), values


def _ratio(above: Array, below: Array, factor: int) -> Array:
    """factor · above / below, rounded as OpenCV's table of reciprocals rounds it."""
    reciprocals = np.rint((factor << _FRACTION_BITS) / np.arange(256).clip(1)).astype(np.int32)
    return (above * reciprocals.take(below) + (1 << _FRACTION_BITS - 1)) >> _FRACTION_BITS


def _from_hsv(hues: Array, saturations: Array, values: Array) -> Array:
    spread = saturations * (values / np.float32(255))
    return (values + np.float32(0.5) - spread * _DIMMING.take(hues, 1)).astype(np.uint8)
