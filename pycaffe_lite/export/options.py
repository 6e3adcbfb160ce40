"""The options of an export."""

import os
from collections.abc import Mapping, Sequence
from typing import TypedDict

from numpy.typing import ArrayLike

from pycaffe_lite.errors import ExportError, not_one_of
from pycaffe_lite.files import StrPath, refuse_overwriting

PRECISIONS = ("int8", "fp16")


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
    uint8: bool
    """Whether that image comes as NHWC bytes. The data layer's mean and scale are then built in."""
    labels: StrPath | Sequence[str] | None
    """The names of the classes, or a file of them."""
    suppression: bool | None
    """If false, a detector gives all its boxes and their scores."""
    dense_weights: bool
    """Whether to store every zero, even if most weights are zeros."""
    precision: str | None
    """Either "int8" or "fp16". The file is then judged against the float32 one, on data."""
    calibration: StrPath | None
    """A folder of pictures, in place of the net's TRAIN data."""
    iterations: int | None
    """How many batches of TEST data judge the file."""
    max_drop: float | None
    """How many points of score or of agreement the file may lose."""


def asks_for_fixed_sides(options: Options) -> bool:
    if (dynamic := options.get("dynamic")) is not None:
        return not dynamic
    return bool(options.get("shapes") or options.get("fixed_batch"))


def refuse_misuse(options: Options, output: StrPath) -> None:
    if isinstance(labels := options.get("labels"), str | os.PathLike):
        refuse_overwriting(output, [labels])
    if precision := options.get("precision"):
        if precision not in PRECISIONS:
            raise ExportError(not_one_of("precision", precision, PRECISIONS))
        if not (options.get("max_drop") or 0) >= 0:
            raise ExportError("max_drop must be at least 0")
        if (iterations := options.get("iterations")) is not None and iterations < 1:
            raise ExportError("iterations must be at least 1")
    else:
        for name in ("calibration", "iterations", "max_drop"):
            if options.get(name) is not None:
                raise ExportError(f"{name} is for an export in int8 or fp16")
