"""Images with maps of their edges."""

from collections.abc import Callable
from functools import partial

from pycaffe_lite.core import register
from pycaffe_lite.data.image_list import Entry, ImageLoader
from pycaffe_lite.data.label_maps import Pair, load_pair
from pycaffe_lite.layer_types.label_maps import LabelMapReader


@register("ImageLabelmapData")
class ImageLabelmapData(LabelMapReader):
    """A label is 1 where the edge map, after any bilinear resizing, is at least 128, and else 0."""

    def loading(self, files: ImageLoader) -> Callable[[Entry], Pair]:
        return partial(_load, files._replace(size=self.size))


def _load(files: ImageLoader, entry: Entry) -> Pair:
    image, edges = pair = load_pair(files, entry)
    return pair.holding(image.image, edges.image >= 128)
