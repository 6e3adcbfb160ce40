"""The options of an export."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from numpy.typing import ArrayLike

from pycaffe_lite.files import StrPath


class Options(TypedDict, total=False):
    """Any may be left out or be None. Preprocessing is for the first input that is an image."""

    outputs: Sequence[str] | None
    """The blobs to give. Layers that they do not need are left out."""
    shapes: Mapping[str, Sequence[int]] | None
    """By input. A data layer whose tops have shapes here is not opened."""
    dynamic: bool | None
    """Whether the graph takes any height and width. By default it does if the net does, unless
    `shapes` or `fixed_batch` is given."""
    fixed_batch: bool
    """Whether to keep the batch size, and a recurrent net's steps, which are otherwise dynamic."""
    preprocess: bool
    """Whether to build in the mean and scale of the data layer's `transform_param`."""
    channel_order: Sequence[int] | None
    """Which of the caller's channels each of the net's is. (2, 1, 0) turns RGB into BGR."""
    mean: ArrayLike | StrPath | None
    """One value, one for each of the net's channels, an image, or a .binaryproto file."""
    scale: ArrayLike | None
    """What multiplies the input less the mean: one value, or one for each channel."""


def asks_for_fixed_sides(options: Options) -> bool:
    if (dynamic := options.get("dynamic")) is not None:
        return not dynamic
    return bool(options.get("shapes") or options.get("fixed_batch"))
