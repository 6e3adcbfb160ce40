"""What `transform_param` does to an image."""

from pathlib import Path

import numpy as np

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.core.random import STREAM, RandomStream
from pycaffe_lite.data.datum import Images
from pycaffe_lite.errors import NetError
from pycaffe_lite.files import locate
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import decode_array, read_message


class Transform:
    """(pixel − mean) · scale, then a crop and a mirror.

    Crops are random in TRAIN and central in TEST. Mirroring is random in both.
    """

    def __init__(self, p: pb.TransformationParameter, phase: int, defined_in: Path | None) -> None:
        if p.HasField("mean_file") and p.mean_value:
            raise NetError("give either mean_file or mean_value, not both")
        self.scale, self.crop, self.mirror = p.scale, p.crop_size, p.mirror
        self.random_crop = self.crop > 0 and phase == pb.TRAIN
        self.mean_values = np.array(p.mean_value, np.float32).reshape(-1, 1, 1)
        self.mean_image = None
        if p.HasField("mean_file"):
            self.mean_image = _read_mean(locate(p.mean_file, defined_in))
        # Caffe's data layers take this many words at set-up, and later fillers depend on it.
        self.stream = None
        if self.mirror or self.random_crop:
            self.stream = RandomStream(int(STREAM.words(3)[1]))
        else:
            STREAM.words(1)

    def output_shape(self, shape: Shape) -> Shape:
        channels, height, width = shape
        if self.crop > min(height, width):
            raise NetError(f"crop_size {self.crop} does not fit a {height} x {width} image")
        if self.mean_image is not None and self.mean_image.shape != shape:
            raise NetError(f"the mean has shape {self.mean_image.shape}, but an image has {shape}")
        if len(self.mean_values) not in (0, 1, channels):
            raise NetError(f"there are {len(self.mean_values)} mean values for {channels} channels")
        return channels, self.crop or height, self.crop or width

    def apply(self, images: Images, batch: Array) -> None:
        if self.stream is None and isinstance(images, np.ndarray):
            self._place(images, batch)
        else:
            for image, target in zip(images, batch, strict=True):
                self._place(image, target)
        if len(self.mean_values):
            batch -= self.mean_values
        if self.scale != 1:
            batch *= self.scale

    def _place(self, source: Array, target: Array) -> None:
        """Crops one image, or a stack of them all alike."""
        shape = source.shape[-3:]
        if self.output_shape(shape) != target.shape[-3:]:
            raise NetError(f"an image of shape {shape} does not fit a batch of {target.shape[-3:]}")
        height, width = target.shape[-2:]
        spare_rows, spare_columns = shape[1] - height, shape[2] - width
        if self.mirror and self._draw(2):
            target = target[..., ::-1]
        top = self._draw(spare_rows + 1) if self.random_crop else spare_rows // 2
        left = self._draw(spare_columns + 1) if self.random_crop else spare_columns // 2
        window = (..., slice(top, top + height), slice(left, left + width))
        target[...] = source[window]
        if self.mean_image is not None:
            target -= self.mean_image[window]

    def _draw(self, choices: int) -> int:
        assert self.stream is not None
        return int(self.stream.words(1)[0]) % choices


def _read_mean(path: Path) -> Array:
    mean = decode_array(read_message(path, pb.BlobProto(), "mean file"), str(path)).values
    return mean[0] if mean.ndim == 4 and len(mean) == 1 else mean
