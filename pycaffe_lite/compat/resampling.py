"""Spline interpolation, with the conventions of the two libraries that pycaffe resizes with.

Beyond its edges, an image continues as its mirror image, without repeating the edge pixel.
"""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite.backends.arrays import Array


def resize(image: Array, shape: Sequence[float], order: int) -> Array:
    """As `skimage.transform.resize`: outer edges coincide, and shrinking is antialiased."""
    from scipy import ndimage

    steps = np.divide(image.shape, shape)
    blurred = ndimage.gaussian_filter(image.astype(float), (steps - 1).clip(0) / 2, mode="mirror")
    return zoom(blurred, shape, order, grid_mode=True).clip(image.min(), image.max())


def zoom(image: Array, shape: Sequence[float], order: int, grid_mode: bool = False) -> Array:
    """As `scipy.ndimage.zoom`: by default the centres of the corner pixels coincide."""
    from scipy import ndimage

    if image.ndim == 3 and image.shape[2] == shape[2]:  # A channel at a time is much faster.
        planes = np.moveaxis(image, 2, 0)
        return np.dstack([zoom(plane, shape[:2], order, grid_mode) for plane in planes])
    factors = np.divide(shape, image.shape)
    result: Array = ndimage.zoom(image, factors, order=order, mode="mirror", grid_mode=grid_mode)
    return result
