"""Classifying windows of images, as R-CNN does."""

from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.compat.images import load_image, resize_image
from pycaffe_lite.compat.trained import TrainedOnImages
from pycaffe_lite.errors import ArrayError
from pycaffe_lite.files import StrPath

Window = Sequence[int]
"""Top, left, bottom, right, and perhaps more that is ignored."""


class Detector(TrainedOnImages):
    """Warps each window to the input's size, of which a border of `context_pad` is surroundings.

    The four arguments before that are those of a Transformer.
    """

    def __init__(
        self,
        model_file: StrPath,
        pretrained_file: StrPath,
        mean: Array | None = None,
        input_scale: float | None = None,
        raw_scale: float | None = None,
        channel_swap: Sequence[int] | None = None,
        context_pad: int | None = None,
    ) -> None:
        super().__init__(model_file, pretrained_file, mean, input_scale, raw_scale, channel_swap)
        self.configure_crop(context_pad)

    def configure_crop(self, context_pad: int | None) -> None:
        _, channels, *size = self._image_blob.shape
        if not 0 <= 2 * (context_pad or 0) < min(size):
            raise ArrayError(f"a context_pad of {context_pad} does not fit an input of {size}")
        self.context_pad, self.crop_dims = context_pad, np.array([*size, channels])
        self.crop_mean = self.transformer.deprocess(self.inputs[0], np.zeros((channels, *size)))
        """The image that becomes zeros. It fills what lies beyond the picture."""

    def detect_windows(
        self, images_windows: Iterable[tuple[StrPath, Iterable[Window]]]
    ) -> list[dict[str, Any]]:
        """For each window of each file: its `filename`, `window` and `prediction`."""
        found: list[dict[str, Any]] = []

        def crops() -> Iterator[Array]:
            for filename, windows in images_windows:
                image = load_image(filename)
                for window in windows:
                    found.append({"filename": filename, "window": window})
                    yield self.crop(image, window)

        scores = self._scores(crops())
        return [entry | {"prediction": row} for entry, row in zip(found, scores, strict=True)]

    def detect_selective_search(self, image_fnames: Iterable[StrPath]) -> list[dict[str, Any]]:
        """Takes its windows from the package selective_search_ijcv_with_python."""
        paths = [str(Path(name).absolute()) for name in image_fnames]
        search = import_module("selective_search_ijcv_with_python")
        windows = search.get_windows(paths, cmd="selective_search_rcnn")
        return self.detect_windows(zip(paths, windows, strict=True))

    def crop(self, im: Array, window: Window) -> Array:
        """The window's pixels or, with a `context_pad`, its warp with the surroundings."""
        if not self.context_pad:
            top, left, bottom, right = map(int, window[:4])
            return im[top:bottom, left:right]
        source, target = zip(
            self._span(window[0], window[2], im.shape[0], self.crop_dims[0]),
            self._span(window[1], window[3], im.shape[1], self.crop_dims[1]),
            strict=True,
        )
        canvas = self.crop_mean.astype(np.float32)
        canvas[target] = resize_image(im[source], canvas[target].shape[:2])
        return canvas

    def _span(self, first: int, last: int, limit: int, size: int) -> tuple[slice, slice]:
        """Along one axis: the picture's part of the widened window, and where it lands."""
        half = (last - first + 1) / 2
        reach = size / (size - 2 * (self.context_pad or 0)) * half
        low, high = round(first + half - reach), round(first + half + reach)
        zoom = size / (high - low + 1)
        start, stop = np.clip([low, high], 0, limit)
        offset = round(max(-low, 0) * zoom)
        return slice(start, stop), slice(offset, offset + round((stop - start + 1) * zoom))
