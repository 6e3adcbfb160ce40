"""What Classifier and Detector share."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from pycaffe_lite.compat.transformer import Transformer
from pycaffe_lite.core import Array, Blob, NetError
from pycaffe_lite.files import StrPath
from pycaffe_lite.net import Net
from pycaffe_lite.schema.messages import TEST


class TrainedOnImages(Net):
    """A trained net whose `transformer` prepares images for its first input."""

    def __init__(
        self,
        model_file: StrPath,
        pretrained_file: StrPath,
        mean: Array | None,
        input_scale: float | None,
        raw_scale: float | None,
        channel_swap: Sequence[int] | None,
    ) -> None:
        super().__init__(model_file, TEST, weights=pretrained_file)
        if not self.inputs or len(self._image_blob.shape) != 4:
            raise NetError(f"{model_file}: a {type(self).__name__} needs an (N, C, H, W) Input")
        name = self.inputs[0]
        self.transformer = steps = Transformer({name: self._image_blob.shape})
        steps.set_transpose(name, (2, 0, 1))
        if channel_swap is not None:
            steps.set_channel_swap(name, channel_swap)
        if raw_scale is not None:
            steps.set_raw_scale(name, raw_scale)
        if mean is not None:
            steps.set_mean(name, mean)
        if input_scale is not None:
            steps.set_input_scale(name, input_scale)

    @property
    def _image_blob(self) -> Blob:
        return self.blobs[self.inputs[0]]

    def _scores(self, images: Iterable[Array]) -> Array:
        """The first output for each image. Only a batch of them is held at a time."""
        name, scores = self.inputs[0], []
        items = (self.transformer.preprocess(name, image) for image in images)
        while batch := list(islice(items, self._image_blob.num)):
            scores.append(self.forward_all(None, **{name: batch})[self.outputs[0]])
        return np.concatenate(scores) if scores else np.empty(0, np.float32)
