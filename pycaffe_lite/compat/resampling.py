"""Spline interpolation of (H, W, K) images, with the conventions of scikit-image and SciPy.

Beyond its edges, an image continues as its mirror image, without repeating the edge pixel.
"""

from collections.abc import Sequence
from math import comb, factorial

import numpy as np

from pycaffe_lite.backends.arrays import Array

_GAUSSIAN_REACH = 4  # In standard deviations.


def resize(image: Array, size: Sequence[int], order: int) -> Array:
    """As `skimage.transform.resize`: outer edges coincide, and shrinking is antialiased."""
    import cv2

    steps = np.divide(image.shape[:2], size)
    result = image.astype(np.float64, order="C")
    if steps.max() > 1:
        down, across = (_gaussian((step - 1) / 2) for step in steps)
        result = cv2.sepFilter2D(result, -1, across, down).reshape(image.shape)
    for axis, (step, length) in enumerate(zip(steps, size, strict=True)):
        result = _sample(result, axis, (np.arange(length) + 0.5) * step - 0.5, order)
    return result.clip(image.min(), image.max())


def zoom(image: Array, size: Sequence[int], order: int) -> Array:
    """As `scipy.ndimage.zoom`: the centres of the corner pixels coincide."""
    for axis, length in enumerate(size):
        image = _sample(image, axis, np.linspace(0, image.shape[axis] - 1, length), order)
    return image


def _gaussian(sigma: float) -> Array:
    if (radius := int(_GAUSSIAN_REACH * sigma + 0.5)) <= 0:
        return np.ones(1)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return weights / weights.sum()


def _sample(image: Array, axis: int, positions: Array, order: int) -> Array:
    """The values at fractional `positions` along one axis."""
    lines = np.moveaxis(image, axis, 0)
    if order > 1:
        lines = _spline_coefficients(lines, order)
    first = np.floor(positions - (order - 1) / 2).astype(int)
    result = np.zeros((len(positions), *lines.shape[1:]))
    for knots in first + np.arange(order + 1)[:, None]:
        weights = _b_spline(positions - knots, order)
        result += weights[:, None, None] * lines[_mirrored(knots, len(lines))]
    return np.moveaxis(result, 0, axis)


def _spline_coefficients(lines: Array, order: int) -> Array:
    """Those whose spline passes through the pixels. The mirrored image is periodic, hence FFT."""
    period = _period(len(lines))
    knots = np.arange(-(order // 2), order // 2 + 1)
    kernel = np.bincount(knots % period, _b_spline(knots, order), period)
    spectrum = np.fft.rfft(lines[_mirrored(np.arange(period), len(lines))], axis=0)
    return np.fft.irfft(spectrum / np.fft.rfft(kernel)[:, None, None], period, 0)[: len(lines)]


def _b_spline(x: Array, order: int) -> Array:
    """For x within its support."""
    if order == 0:
        return np.ones(len(x))
    terms = (
        (-1) ** k * comb(order + 1, k) * np.maximum(x + (order + 1) / 2 - k, 0) ** order
        for k in range(order + 2)
    )
    return sum(terms) / factorial(order)


def _period(length: int) -> int:
    return max(2 * length - 2, 1)


def _mirrored(indices: Array, length: int) -> Array:
    period = _period(length)
    return np.minimum(indices % period, -indices % period)
