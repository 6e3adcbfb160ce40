"""Classifying whole images."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import Any

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.compat import images
from pycaffe_lite.compat.trained import TrainedOnImages
from pycaffe_lite.files import StrPath


class Classifier(TrainedOnImages):
    """Resizes images to `image_dims`, and crops them to the input's size.

    The last four arguments are those of a Transformer.
    """

    def __init__(
        self,
        model_file: StrPath,
        pretrained_file: StrPath,
        image_dims: Sequence[int] | None = None,
        mean: Array | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
    ) -> None:
        super().__init__(model_file, pretrained_file, mean, input_scale, raw_scale, channel_swap)
        self.crop_dims: Array = np.array(self._image_blob.shape[2:])
        self.image_dims: Any = image_dims if np.any(np.asarray(image_dims)) else self.crop_dims

    def predict(self, inputs: Iterable[Array], oversample: bool = True) -> Array:
        """The scores of (H, W, K) images: the mean over ten crops, or those of the centre."""
        resized = (images.resize_image(image, self.image_dims) for image in inputs)
        if not oversample:
            return self._scores(images.centre_crop(image, self.crop_dims) for image in resized)
        scores = self._scores(x for im in resized for x in images.oversample([im], self.crop_dims))
        return scores.reshape(len(scores) // 10, 10, prod(scores.shape[1:])).mean(axis=1)
