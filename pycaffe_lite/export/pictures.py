"""From picture files to a file's input."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.data.images import decode_image
from pycaffe_lite.data.resizing import Resize
from pycaffe_lite.errors import FileError, locating
from pycaffe_lite.export.feeding import Port
from pycaffe_lite.export.onnx_file import OnnxFile
from pycaffe_lite.export.preprocessing import mean_of, steps_for
from pycaffe_lite.files import StrPath, read_bytes, reporting
from pycaffe_lite.schema import messages as pb

_FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")


class Fitted(NamedTuple):
    batch: dict[str, Array]
    """For `OnnxFile.run`."""
    size: Shape
    """The picture's own height and width."""
    resized: Shape
    """Those before any crop."""


class PictureReader:
    """Decodes, resizes and crops as Caffe's data layers do, and does what the file leaves undone.

    A `mean` and a `scale` override those in the metadata. A mean file may lie beside `named_in`.
    """

    def __init__(
        self,
        file: OnnxFile,
        named_in: Path | None,
        mean: Any = None,
        scale: Any = None,
        *,
        rgb: bool = False,
    ) -> None:
        self.port, *others = file.inputs.values()
        if others or len(self.port.dims) != 4 or self.port.dims[1] not in (1, 3):
            takes = ", ".join(f"'{x.name}' {x.declared}" for x in file.inputs.values())
            raise FileError(f"{file.origin} takes {takes}, and not just a grey or colour picture")
        self._mean, self._scale, self._rgb = mean, scale, rgb
        if self.port.takes_pixels:
            if mean is not None or scale is not None:
                raise FileError(f"{file.origin} takes plain pixels, so give no mean or scale")
        else:
            p = self.port.transform
            self._scale = p.scale if scale is None else scale
            try:
                self._mean = mean_of(p, named_in) if mean is None else mean
            except FileError as error:
                raise FileError(
                    f"{error}; give it as --mean, or export with --preprocess"
                ) from None
        self._resize = _resize_for(self.port)

    def __call__(self, path: StrPath) -> Fitted:
        image = read_picture(path, color=self.port.dims[1] == 3)
        size = image.shape[1:]
        if self._resize:
            image = self._resize.apply(image, np.random.default_rng(0))
        resized = image.shape[1:]
        if crop := self.port.crop:
            top, left = np.subtract(resized, crop) // 2
            image = image[:, top : top + crop[0], left : left + crop[1]]
        x = (image[::-1] if self._rgb else image)[None].astype(np.float32)
        steps = steps_for(self.port.name, x.shape, self._mean, self._scale)
        return Fitted({self.port.name: steps.apply(x)}, size, resized)

    def in_pixels(self, boxes: Array, fitted: Fitted) -> Array:
        """From fractions of the input to places in the picture, cut at its edges."""
        if crop := self.port.crop:
            corner = np.subtract(fitted.resized, crop) // 2
            boxes = (boxes * _xyxy(crop) + _xyxy(corner)) / _xyxy(fitted.resized)
        if self._resize:
            boxes = self._resize.undo(boxes, *fitted.size)
        return boxes.clip(0, 1) * _xyxy(fitted.size)


def _resize_for(port: Port) -> Resize | None:
    """None if the file takes any size, and does not tell its own."""
    settings, sides = port.resize, [n for n in port.dims[2:] if isinstance(n, int)]
    resize = Resize(settings) if settings else None
    if len(sides) == 2 and (not resize or (resize.covers and not port.crop)):
        return Resize(pb.ResizeParameter(height=sides[0], width=sides[1]))
    if resize and len(resize.methods) > 1:  # Training drew one at random.
        resize.methods = ["LINEAR"]
    return resize


def _xyxy(height_and_width: Any) -> Array:
    return np.tile(height_and_width[::-1], 2)


def read_picture(path: StrPath, *, color: bool) -> Array:
    content = read_bytes(path)
    with locating(path):
        return decode_image(content, color, str(path))


def pictures_in(folder: StrPath) -> list[Path]:
    """In its subfolders too, by name. Hidden files and those of other kinds are passed over."""
    from PIL import Image

    known = {suffix for suffix, kind in Image.registered_extensions().items() if kind in _FORMATS}
    with reporting("read", folder):
        next(Path(folder).iterdir(), None)  # A search would take a missing folder for an empty one.
        found = [
            x for x in Path(folder).rglob("[!.]*") if x.suffix.lower() in known and x.is_file()
        ]
    if not found:
        raise FileError(f"{folder} holds no pictures")
    return sorted(found)
