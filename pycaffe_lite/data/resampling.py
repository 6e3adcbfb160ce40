"""OpenCV's five ways to resize (C, H, W) bytes.

NEAREST and LINEAR give its very pixels. The others come within 1 of them.
"""

from collections.abc import Callable

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.data.images import resize_image
from pycaffe_lite.errors import NetError
from pycaffe_lite.limits import require_memory

Taps = tuple[Array, Array]
"""For each new pixel along an axis, the old ones that it mixes, and their weights."""

_WHOLE_WEIGHT = 2048
"""OpenCV interpolates with weights that are multiples of 1 / this."""
_CUBIC_SLOPE = -0.75
_WORKING_BYTES = 8
"""For each value of the largest image along the way."""


def resample(image: Array, height: int, width: int, method: str) -> Array:
    channels, old_height, old_width = image.shape
    if method == "LINEAR" or (old_height, old_width) == (height, width):
        return resize_image(image, height, width)
    need = _WORKING_BYTES * channels * height * max(width, old_width)
    require_memory(need, f"resizing to {height} x {width}", NetError)
    if method == "NEAREST":
        return image[:, _starts(old_height, height)].take(_starts(old_width, width), 2)
    taps: Callable[[int, int], Taps] = {"CUBIC": _cubic, "LANCZOS4": _lanczos}.get(method, _area)
    if method == "AREA" and (height > old_height or width > old_width):
        taps = _enlarged_area
    down, across = (
        _matrix(old, *taps(old, new)) for old, new in ((old_height, height), (old_width, width))
    )
    return np.stack([to_bytes(across @ (down @ plane).T).T for plane in image])


def to_bytes(values: Array) -> Array:
    """Rounds and saturates."""
    return np.rint(values).clip(0, 255).astype(np.uint8)


def _matrix(old: int, places: Array, weights: Array) -> Array:
    """It is sparse. Beyond the image's edge, the last pixel repeats."""
    from scipy.sparse import csr_array  # It is slow to import.

    row_starts = np.arange(len(places) + 1) * places.shape[1]
    entries = weights.astype(np.float32).ravel(), places.clip(0, old - 1).ravel(), row_starts
    return csr_array(entries, shape=(len(places), old))


def _starts(old: int, new: int) -> Array:
    """The old pixel in which each new one begins."""
    return np.minimum((np.arange(new) * (1 / (new / old))).astype(int), old - 1)


def _around(old: int, new: int, reach: int) -> tuple[Array, Array]:
    """That many old pixels on either side of each new one's centre, and their distances."""
    centres = (np.arange(new)[:, None] + 0.5) * (old / new) - 0.5
    places = np.floor(centres).astype(int) + np.arange(1 - reach, reach + 1)
    return places, abs(places - centres)


def _cubic(old: int, new: int) -> Taps:
    (places, x), a = _around(old, new, 2), _CUBIC_SLOPE
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, a * (x - 1) * (x - 2) ** 2
    return places, _rounded(np.where(x <= 1, near, far))


def _lanczos(old: int, new: int) -> Taps:
    places, x = _around(old, new, 4)
    weights = np.sinc(x) * np.sinc(x / 4)
    return places, _rounded(weights / weights.sum(1, keepdims=True))


def _area(old: int, new: int) -> Taps:
    """Each old pixel weighs as much as the new one covers of it."""
    step = old / new
    starts = np.arange(new)[:, None] * step
    places = starts.astype(int) + np.arange(int(step) + 2)
    return places, (np.minimum(places + 1, starts + step) - np.maximum(places, starts)).clip(
        0
    ) / step


def _enlarged_area(old: int, new: int) -> Taps:
    """Two pixels at most, even along an axis that shrinks while the other grows."""
    first = _starts(old, new)
    share = (np.arange(1, new + 1) - (first + 1) * (new / old)).astype(np.float32).clip(0) % 1
    return first[:, None] + np.arange(2), _rounded(np.column_stack([1 - share, share]))


def _rounded(weights: Array) -> Array:
    return np.rint(weights * _WHOLE_WEIGHT) / _WHOLE_WEIGHT
