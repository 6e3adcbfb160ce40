"""Images as pycaffe has them: (H, W, K) floats, in red, green, blue order."""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.compat import resampling
from pycaffe_lite.data.images import decode_image
from pycaffe_lite.errors import ArrayError, locating
from pycaffe_lite.files import StrPath, read_bytes

_LUMINANCE = np.array([0.2125, 0.7154, 0.0721])  # scikit-image's weights.


def load_image(filename: StrPath, color: bool = True) -> Array:
    """Values from 0 to 1, in three channels or, without `color`, in one."""
    content = read_bytes(filename)
    with locating(filename):
        pixels = decode_image(content).transpose(1, 2, 0)
    scale = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1
    if pixels.shape[2] < 3:
        image = (pixels[..., :1] / scale).repeat(3 if color else 1, axis=2)
    else:
        image = pixels[..., 2::-1] / scale
        if not color:
            opacity = pixels[..., 3:] / scale if pixels.shape[2] == 4 else 1
            image = image @ _LUMINANCE[:, None] * opacity + (1 - opacity)  # On white.
    return np.ascontiguousarray(image, np.float32)


def resize_image(im: Array, new_dims: Sequence[int], interp_order: int = 1) -> Array:
    """To (height, width), with a spline of order 0 (nearest) to 5.

    As in pycaffe, images of one or three channels are antialiased, and others are not.
    """
    im, size = np.asarray(im), [int(length) for length in new_dims]
    if im.ndim != 3 or not im.size or len(size) != 2 or min(size) < 1:
        raise ArrayError(f"cannot resize shape {im.shape} to {size}: give (H, W, K) and (H, W)")
    if interp_order not in range(6):
        raise ArrayError(f"interp_order must be 0 to 5, not {interp_order}")
    resample = resampling.resize if im.shape[2] in (1, 3) else resampling.zoom
    return np.ascontiguousarray(resample(im, size, interp_order), np.float32)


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
