"""`transform_param` with the fork's resizing and noise, which any image reader may ask for."""

import numpy as np

from pycaffe_lite.core import Array, NetError, Shape
from pycaffe_lite.core.random import STREAM
from pycaffe_lite.data.resizing import Resize
from pycaffe_lite.data.transform import Transform
from pycaffe_lite.dialects.ssd.noise import Noise
from pycaffe_lite.schema import messages as pb


class ResizingTransform(Transform):
    """Resizing and noise come before the rest."""

    def __init__(self, p: pb.TransformationParameter, phase: int) -> None:
        super().__init__(p, phase)
        self.resize = Resize(p.resize_param) if p.HasField("resize_param") else None
        self.noise = Noise(p.noise_param) if p.HasField("noise_param") else None

    def reseed(self) -> None:
        self.stream = STREAM.spawn()

    def output_shape(self, shape: Shape) -> Shape:
        if self.resize:
            shape = shape[0], *self.resize.output_size(*shape[1:])
        return super().output_shape(shape)

    def apply_to_stack(self, images: Array, batch: Array) -> None:
        random = np.random.default_rng(self.stream.word() if self.stream else 0)
        super().apply_to_stack([self.retouch(image, random) for image in images], batch)

    def retouch(self, image: Array, random: np.random.Generator) -> Array:
        for step in filter(None, [self.resize, self.noise]):
            image = step.apply(as_bytes(image), random)
        return image


def as_bytes(image: Array) -> Array:
    if image.dtype != np.uint8:
        raise NetError("it holds floats, but resizing, noise and distortion need bytes")
    return image
