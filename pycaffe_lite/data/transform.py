"""What `transform_param` does to an image."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.core.random import STREAM, RandomStream
from pycaffe_lite.data.images import Sample
from pycaffe_lite.data.mean import read_mean
from pycaffe_lite.errors import NetError, locating
from pycaffe_lite.files import locate
from pycaffe_lite.schema import messages as pb


class Transform:
    """(pixel − mean) · scale, then a crop and a mirror.

    Crops are random in TRAIN and central in TEST. Mirroring is random in both.
    """

    def __init__(self, p: pb.TransformationParameter, phase: int) -> None:
        """Reads no file and draws no number: `load_mean` and `reseed` do."""
        if p.HasField("mean_file") and p.mean_value:
            raise NetError("give either mean_file or mean_value, not both")
        if p.force_color and p.force_gray:
            raise NetError("give either force_color or force_gray, not both")
        self.scale, self.crop, self.mirror = p.scale, p.crop_size, p.mirror
        self.crop_shape = _crop_shape(p)
        """The height and width of a crop, if there is one."""
        self.random_crop = bool(self.crop_shape) and phase == pb.TRAIN
        self.color: bool | None = p.force_color if p.force_color or p.force_gray else None
        self.mean_values = np.array(p.mean_value, np.float32).reshape(-1, 1, 1)
        self.mean_file = p.mean_file if p.HasField("mean_file") else None
        self.mean_image: Array | None = None
        self.stream: RandomStream | None = None

    def load_mean(self, defined_in: Path | None) -> None:
        if self.mean_file is not None:
            self.mean_image = read_mean(locate(self.mean_file, defined_in))

    def reseed(self) -> None:
        if self.mirror or self.random_crop:
            self.stream = STREAM.spawn()

    def output_shape(self, shape: Shape) -> Shape:
        channels, height, width = shape
        rows, columns = self.crop_shape or (height, width)
        if rows > height or columns > width:
            crop = f"crop_size {rows}" if rows == columns else f"a crop of {rows} x {columns}"
            raise NetError(f"{crop} does not fit a {height} x {width} image")
        if self.mean_image is not None and self.mean_image.shape != shape:
            raise NetError(f"the mean has shape {self.mean_image.shape}, but an image has {shape}")
        if len(self.mean_values) not in (0, 1, channels):
            raise NetError(f"there are {len(self.mean_values)} mean values for {channels} channels")
        return channels, rows, columns

    def apply(self, samples: Sequence[Sample], batch: Array) -> None:
        for image, _, origin in samples:  # First, so that a batch that fails draws no number.
            with locating(origin):
                if self.output_shape(image.shape) != (shape := batch.shape[1:]):
                    raise NetError(
                        f"an image of shape {image.shape} does not fit a batch of {shape}"
                    )
        self.apply_to_stack([sample.image for sample in samples], batch)

    def apply_to_stack(self, images: Array, batch: Array) -> None:
        """For a list of images that fit the batch, or one array of them, which is faster."""
        if self.stream is None and isinstance(images, np.ndarray):
            self._place(images, batch)
        else:
            for image, target, draw in zip(images, batch, self._draws(len(batch)), strict=True):
                self._place(image, target, *draw)
        if len(self.mean_values):
            batch -= self.mean_values
        if self.scale != 1:
            batch *= self.scale

    def _draws(self, count: int) -> list[list[int]]:
        """For each image, the random words behind its mirror, its top and its left."""
        draws = np.zeros((count, 3), np.uint32)
        if self.stream is not None:
            used = [self.mirror, self.random_crop, self.random_crop]
            draws[:, used] = self.stream.words(count * sum(used)).reshape(count, -1)
        return draws.tolist()

    def _place(
        self, source: Array, target: Array, flip: int = 0, top: int = 0, left: int = 0
    ) -> None:
        height, width = target.shape[-2:]
        spare_rows, spare_columns = source.shape[-2] - height, source.shape[-1] - width
        top = top % (spare_rows + 1) if self.random_crop else spare_rows // 2
        left = left % (spare_columns + 1) if self.random_crop else spare_columns // 2
        window = (..., slice(top, top + height), slice(left, left + width))
        if flip % 2:
            target = target[..., ::-1]
        target[...] = source[window]
        if self.mean_image is not None:
            target -= self.mean_image[window]


def _crop_shape(p: pb.TransformationParameter) -> Shape:
    """Sides that are given apart count for more than `crop_size`."""
    for height, width in ("crop_height", "crop_width"), ("crop_h", "crop_w"):
        if all(sides := (getattr(p, height), getattr(p, width))):
            return sides
        if any(sides):
            raise NetError(f"give both {height} and {width}, or neither")
    return (p.crop_size,) * 2 if p.crop_size else ()
