"""Images as pycaffe has them: (H, W, K) floats, in red, green, blue order."""

import os
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.data.images import decode_image
from pycaffe_lite.errors import ArrayError, locating
from pycaffe_lite.files import AnyPath, download, read_bytes

_LUMINANCE = np.array([0.2125, 0.7154, 0.0721])  # scikit-image's weights.
_URL_STARTS = ("http://", "https://", "ftp://", "file://")


def load_image(filename: AnyPath | BinaryIO, color: bool = True) -> Array:
    """From a path, a URL or an open file: values from 0 to 1, in three channels or in one."""
    if isinstance(filename, str | bytes | os.PathLike):
        name = os.path.expanduser(os.fsdecode(filename))  # noqa: PTH111 (`Path` would mangle a URL)
        content = download(name) if name.startswith(_URL_STARTS) else read_bytes(name)
    else:
        name, content = str(getattr(filename, "name", "the open file")), filename.read()
    with locating(name):
        pixels = decode_image(content, origin=name).transpose(1, 2, 0)
    scale = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
    if pixels.shape[2] < 3:
        image = (pixels[..., :1] / scale).repeat(3 if color else 1, axis=2)
    else:
        image = pixels[..., 2::-1] / scale
        if not color:
            opacity = pixels[..., 3:] / scale if pixels.shape[2] == 4 else 1
            image = image @ _LUMINANCE[:, None] * opacity + (1 - opacity)  # On white.
    return np.ascontiguousarray(image, np.float32)


def resize_image(im: Array, new_dims: Sequence[float], interp_order: int | None = 1) -> Array:
    """An (H, W, K) image to (height, width), with a spline of order 0 (nearest) to 5.

    `new_dims` may include the channels, and a clip has one axis more. As in pycaffe, images of one
    or three channels are antialiased, and others are not.
    """
    im, size = np.asarray(im), [float(length) for length in new_dims]
    if im.ndim < 3 or not im.size or im.ndim - len(size) not in (0, 1) or min(size) < 1:
        raise ArrayError(f"cannot resize shape {im.shape} to {new_dims}: give (H, W, K) and (H, W)")
    if (order := 1 if interp_order is None else interp_order) not in range(6):
        raise ArrayError(f"interp_order must be 0 to 5, not {interp_order}")
    resample = _resize_as_skimage if im.shape[-1] in (1, 3) else _zoom
    im = im.astype(np.float32) if im.dtype == np.float16 else im  # SciPy has no such type.
    return np.ascontiguousarray(resample(im, [*size, *im.shape[len(size) :]], order), np.float32)


def _resize_as_skimage(image: Array, shape: Sequence[float], order: int) -> Array:
    """The outer edges of the two images coincide, and shrinking is antialiased."""
    from scipy import ndimage

    steps = np.divide(image.shape, shape)
    blurred = ndimage.gaussian_filter(image.astype(float), (steps - 1).clip(0) / 2, mode="mirror")
    return _zoom(blurred, shape, order, grid_mode=True).clip(image.min(), image.max())


def _zoom(image: Array, shape: Sequence[float], order: int, grid_mode: bool = False) -> Array:
    """As SciPy's: by default the centres of the corner pixels coincide."""
    from scipy import ndimage

    if image.ndim == 3 and image.shape[2] == shape[2]:  # A channel at a time is much faster.
        planes = np.moveaxis(image, 2, 0)
        return np.dstack([_zoom(plane, shape[:2], order, grid_mode) for plane in planes])
    factors = np.divide(shape, image.shape)
    return ndimage.zoom(image, factors, order=order, mode="mirror", grid_mode=grid_mode)


def oversample(images: Sequence[Array], crop_dims: Sequence[int]) -> Array:
    """Ten crops of each image: its corners, its centre, and then those five mirrored."""
    height, width = crop_dims
    crops = []
    for image in images:
        centre = centre_crop(image, crop_dims)
        rows, columns = (image[:height], image[-height:]), (slice(width), slice(-width, None))
        five = [*(band[:, side] for band in rows for side in columns), centre]
        crops += [*five, *(crop[:, ::-1] for crop in five)]
    return np.array(crops, np.float32)


def centre_crop(image: Array, size: Sequence[int]) -> Array:
    top, left = np.subtract(image.shape[:2], size) // 2
    if min(top, left) < 0:
        raise ArrayError(f"an image of shape {image.shape} has no crop of {size[0]} x {size[1]}")
    return image[top : top + size[0], left : left + size[1]]
