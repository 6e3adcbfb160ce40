"""From an image to a net's input, and back."""

from collections.abc import Mapping, Sequence

import numpy as np

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.compat.images import resize_image
from pycaffe_lite.errors import ArrayError, suggestion


class Transformer:
    """Holds the steps for each input. `inputs` gives their (N, C, H, W) shapes by name.

    The order is: resize, transpose, swap channels, raw scale, subtract the mean, input scale.
    """

    def __init__(self, inputs: Mapping[str, Sequence[int]]) -> None:
        self.inputs = inputs
        self.transpose: dict[str, Sequence[int]] = {}
        self.channel_swap: dict[str, Sequence[int]] = {}
        self.raw_scale: dict[str, float] = {}
        self.mean: dict[str, Array] = {}
        self.input_scale: dict[str, float] = {}

    def preprocess(self, in_: str, data: Array) -> Array:
        """From an (H, W, K) image, which is left as it is."""
        size, x = self._item_shape(in_)[1:], np.array(data, np.float32)
        if x.shape[:2] != size:
            x = resize_image(x, size)
        if (axes := self.transpose.get(in_)) is not None:
            x = x.transpose(axes)
        if (channels := self.channel_swap.get(in_)) is not None:
            x = x[list(channels)]
        if (scale := self.raw_scale.get(in_)) is not None:
            x *= scale
        if (mean := self.mean.get(in_)) is not None:
            x -= mean
        if (scale := self.input_scale.get(in_)) is not None:
            x *= scale
        return x

    def deprocess(self, in_: str, data: Array) -> Array:
        """Undoes all but the resizing, for one item or a batch of one."""
        axes = len(self._item_shape(in_))
        x = np.array(data, ndmin=axes)
        if x.ndim > axes:
            x = x[0] if x.shape[:-axes] == (1,) else np.array(x.squeeze(), ndmin=axes)
        for undo, steps in (
            (np.divide, self.input_scale),
            (np.add, self.mean),
            (np.divide, self.raw_scale),
        ):
            if (operand := steps.get(in_)) is not None:
                x = x.astype(np.result_type(x, np.float32), copy=False)
                undo(x, operand, out=x)
        if (channels := self.channel_swap.get(in_)) is not None:
            x = x[np.argsort(channels)]
        order = self.transpose.get(in_)
        return x.squeeze() if order is None else x.transpose(np.argsort(order))

    def set_transpose(self, in_: str, order: Sequence[int]) -> None:
        """(2, 0, 1) turns (H, W, K) into (K, H, W)."""
        if len(order) != (axes := len(self._item_shape(in_))):
            raise ArrayError(f"an item of '{in_}' has {axes} axes, but the order is {order}")
        self.transpose[in_] = order

    def set_channel_swap(self, in_: str, order: Sequence[int]) -> None:
        """(2, 1, 0) turns RGB into BGR."""
        if len(order) != (channels := self._item_shape(in_)[0]):
            raise ArrayError(f"'{in_}' has {channels} channels, but the order is {order}")
        self.channel_swap[in_] = order

    def set_raw_scale(self, in_: str, scale: float) -> None:
        """255 suits a net that was trained on bytes."""
        self._item_shape(in_)
        self.raw_scale[in_] = scale

    def set_mean(self, in_: str, mean: Array) -> None:
        """One value for each channel, or a (K, H, W) image, which is resized if need be."""
        shape, mean = self._item_shape(in_), np.asarray(mean)
        image = mean[:, None, None] if mean.ndim == 1 else np.array(mean, copy=None, ndmin=3)
        if image.ndim != 3 or len(image) not in (1, shape[0]):
            raise ArrayError(f"a mean of shape {mean.shape} does not fit items of shape {shape}")
        if mean.ndim > 1 and image.shape[1:] != shape[1:]:
            image = resize_image(image.transpose(1, 2, 0), shape[1:]).transpose(2, 0, 1)
        self.mean[in_] = image[0] if mean.ndim == 2 else image

    def set_input_scale(self, in_: str, scale: float) -> None:
        self._item_shape(in_)
        self.input_scale[in_] = scale

    def _item_shape(self, name: str) -> Shape:
        if name not in self.inputs:
            raise ArrayError(f"there is no input '{name}'{suggestion(name, self.inputs)}")
        return tuple(self.inputs[name])[1:]

    def __repr__(self) -> str:
        return f"<Transformer {self.inputs}>"
