"""Images of any size, with a class for each pixel."""

from collections.abc import Callable
from functools import partial
from math import isfinite

import numpy as np

from pycaffe_lite.core import Array, Blobs, NetError, Shape, register
from pycaffe_lite.core.random import RandomStream
from pycaffe_lite.data.image_list import Entry, ImageLoader
from pycaffe_lite.data.images import resize_image
from pycaffe_lite.data.label_maps import Pair, columns, load_resized, resize_labels
from pycaffe_lite.data.lists import place, whole_number
from pycaffe_lite.errors import FileError
from pycaffe_lite.layer_types.label_maps import LabelMapReader
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.upgrade import reserve_fields


@register("ImageSegData")
class ImageSegData(LabelMapReader):
    """Scales a pair by one of the `scale_factors`, and pads it below and to the right to the crop.

    The padding is the mean, labelled `ignore_label`. Under the `label_type` PIXEL a line's second
    column names a label image, under IMAGE it is the class of all pixels, and under NONE all are
    ignored. A third top, (N, 1, 1, 2), gets each image's height and width, at most the crop's.
    """

    num_tops = range(1, 4)

    def check_settings(self) -> None:
        super().check_settings()
        p = self.spec.transform_param
        self.factors = list(p.scale_factors)
        self.crop = self.transform.crop_shape or (0, 0)
        if p.HasField("mean_file"):
            raise NetError("it takes mean_value, but no mean_file")
        if not all(factor > 0 and isfinite(factor) for factor in self.factors):
            raise NetError("scale_factors must be finite, and above 0")
        if self.factors and not all(self.crop):
            raise NetError("scale_factors need a crop_size")

    def loading(self, files: ImageLoader) -> Callable[[Entry], Pair]:
        p, kind = self.settings, pb.enum_name(self.settings, "label_type")
        if kind == "PIXEL":
            return partial(load_resized, files, self.size, self.size)
        is_labelled = kind == "IMAGE" and p.has_label and len(self.spec.top) > 1
        label = None if is_labelled else p.ignore_label
        return partial(_load_with_one_label, files._replace(size=self.size), label)

    def varied(self, pair: Pair, stream: RandomStream) -> Pair:
        image, labels = (sample.image for sample in pair)
        if self.factors:
            factor = np.float32(self.factors[stream.word() % len(self.factors)])
            scaled = [max(1, int(np.float32(n) * factor)) for n in image.shape[1:]]
            image, labels = resize_image(image, *scaled), resize_labels(labels, *scaled)
        if (size := tuple(map(max, self.crop, image.shape[1:]))) != image.shape[1:]:
            means = self.transform.mean_values
            # A wrong number of means is refused by the transform.
            image = _padded(image, size, means if len(means) in (1, len(image)) else 0)
            labels = _padded(labels, size, self.settings.ignore_label)
        return pair.holding(image, labels)

    def shape_tops(self, top: Blobs, image_shape: Shape) -> None:
        super().shape_tops(top, image_shape)
        if len(top) > 2:
            top[2].reshape(self.batch_size, 1, 1, 2)

    def deliver_pairs(self, pairs: list[Pair], top: Blobs) -> None:
        super().deliver_pairs(pairs, top)
        if len(top) > 2:
            sizes = [pair.image.image.shape[1:] for pair in pairs]
            top[2].values.assign(np.minimum(sizes, top[0].shape[2:]))


def _load_with_one_label(files: ImageLoader, label: int | None, entry: Entry) -> Pair:
    """With no `label`, the line has it."""
    name, *rest = columns(entry)
    if label is None and (len(rest) != 1 or (label := whole_number(rest[0])) is None):
        raise FileError(
            f"{place(files.source, entry.line)}: {entry.name!r} must be an image's name and a "
            "whole number; for label images give label_type: PIXEL, and for no labels NONE"
        )
    sample = files.load(entry._replace(name=name))
    labels = np.broadcast_to(np.float32(label), (1, *sample.image.shape[1:]))
    return Pair(sample, sample._replace(image=labels))


def _padded(planes: Array, size: Shape, fill: Array | int) -> Array:
    result = np.full((len(planes), *size), fill, np.float32)
    result[:, : planes.shape[1], : planes.shape[2]] = planes
    return result


reserve_fields("image_data_param", ["ignore_label", "label_type", "has_label"], "ImageSegData")
reserve_fields("transform_param", ["scale_factors"], "ImageSegData")
