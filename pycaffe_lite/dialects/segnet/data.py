"""Images with a class for each pixel."""

from collections.abc import Callable
from functools import partial

from pycaffe_lite.core import Blobs, NetError, Shape, register
from pycaffe_lite.core.random import RandomStream
from pycaffe_lite.data.image_list import Entry, ImageLoader
from pycaffe_lite.data.images import checked_size
from pycaffe_lite.data.label_maps import Pair, load_resized
from pycaffe_lite.layer_types.label_maps import LabelMapReader


@register("DenseImageData")
class DenseImageData(LabelMapReader):
    """Resizes, mirrors and crops at random in both phases, and only then subtracts the mean.

    ENet's `label_divide_factor` makes the labels that many times smaller than the images.
    """

    settings_field = "dense_image_data_param"

    def check_settings(self) -> None:
        super().check_settings()
        p = self.settings
        self.crop = checked_size(p.crop_height, p.crop_width, "crop")
        if not 1 <= p.label_divide_factor <= min(self.size or [p.label_divide_factor]):
            raise NetError("label_divide_factor must be from 1 to new_height and new_width")
        if p.label_divide_factor > 1 and (self.crop or self.transform.crop_shape):
            raise NetError("give either label_divide_factor or a crop, not both")

    def label_size(self, size: Shape) -> Shape:
        return tuple(n // self.settings.label_divide_factor for n in size)

    def loading(self, files: ImageLoader) -> Callable[[Entry], Pair]:
        return partial(load_resized, files, self.size, self.size and self.label_size(self.size))

    def varied(self, pair: Pair, stream: RandomStream) -> Pair:
        image, labels = (sample.image for sample in pair)
        if self.settings.mirror and stream.word() % 2:
            image, labels = image[..., ::-1], labels[..., ::-1]
        if not self.crop:
            return pair.holding(image, labels)
        (height, width), size = self.crop, image.shape[1:]
        if height > size[0] or width > size[1]:
            raise NetError(f"{pair.image.origin}: a crop of {self.crop} does not fit its {size}")
        top, left = stream.word() % (size[0] - height + 1), stream.word() % (size[1] - width + 1)
        window = (..., slice(top, top + height), slice(left, left + width))
        return pair.holding(image[window], labels[window])

    def shape_without_data(self, top: Blobs, given: Shape | None, opened: bool) -> list[str]:
        if self.crop and not (given or opened or self.transform.crop_shape):
            given = self.batch_size, self.likely_channels((), []), *self.crop
        return super().shape_without_data(top, given, opened)
