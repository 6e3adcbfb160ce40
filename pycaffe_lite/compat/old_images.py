"""The image functions that `scipy.misc` had until SciPy 1.2, on Pillow as they were."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

__all__ = ["bytescale", "fromimage", "imread", "imresize", "imrotate", "imsave", "toimage"]


def imread(name: Any, flatten: bool = False, mode: str | None = None) -> NDArray[Any]:
    with Image.open(name) as image:
        return fromimage(image, flatten, mode)


def imsave(name: Any, arr: ArrayLike, format: str | None = None) -> None:
    toimage(arr, channel_axis=2).save(name, format)


def imresize(
    arr: ArrayLike, size: Any, interp: str = "bilinear", mode: str | None = None
) -> NDArray[Any]:
    """`size` is a percentage if it is an integer, a factor if a float, or else (height, width)."""
    image = toimage(arr, mode=mode)
    if np.ndim(size) == 0:
        factor = size / 100 if isinstance(size, int | np.integer) else size
        size = image.height * factor, image.width * factor
    return fromimage(image.resize((int(size[1]), int(size[0])), _resampling(interp)))


def imrotate(arr: ArrayLike, angle: float, interp: str = "bilinear") -> NDArray[Any]:
    return fromimage(toimage(arr).rotate(angle, _resampling(interp)))


def fromimage(im: Image.Image, flatten: bool = False, mode: str | None = None) -> NDArray[Any]:
    if mode is None and im.mode == "P":
        mode = "RGBA" if "transparency" in im.info else "RGB"
    im = im.convert(mode) if mode and mode != im.mode else im
    return np.array(im.convert("F") if flatten else im.convert("L") if im.mode == "1" else im)


def toimage(
    arr: ArrayLike,
    high: int = 255,
    low: int = 0,
    cmin: float | None = None,
    cmax: float | None = None,
    *,
    mode: str | None = None,
    channel_axis: int | None = None,
) -> Image.Image:
    """Unless it is told, it takes the first axis of length 3, or else of 4, for the channels."""
    values = np.asarray(arr)
    if mode == "F":
        return Image.fromarray(values.astype(np.float32))
    if values.ndim == 3 and {3, 4} & {*values.shape}:
        guess = values.shape.index(3 if 3 in values.shape else 4)
        values = np.moveaxis(values, guess if channel_axis is None else channel_axis, 2)
    elif values.ndim != 2:
        raise ValueError(f"an array of shape {values.shape} is not an image")
    mode = mode or ("L" if values.ndim == 2 else "RGB" if values.shape[2] == 3 else "RGBA")
    if mode not in ("L", "P", "RGB", "RGBA", "YCbCr", "CMYK"):
        raise ValueError(f"mode '{mode}' is not supported; use Pillow's Image.fromarray")
    pixels = bytescale(values, cmin, cmax, high, low).tobytes()
    return Image.frombytes(mode, (values.shape[1], values.shape[0]), pixels)


def bytescale(
    data: NDArray[Any],
    cmin: float | None = None,
    cmax: float | None = None,
    high: int = 255,
    low: int = 0,
) -> NDArray[np.uint8]:
    """Stretches the values from `low` to `high`, unless they are bytes already."""
    if data.dtype == np.uint8:
        return data
    least = float(data.min() if cmin is None else cmin)
    span = float(data.max() if cmax is None else cmax) - least
    stretched = (data - least) * ((high - low) / (span or 1)) + low
    return np.asarray(stretched.clip(low, high) + 0.5).astype(np.uint8)


def _resampling(interp: str) -> Image.Resampling:
    return Image.Resampling["BICUBIC" if interp == "cubic" else interp.upper()]
