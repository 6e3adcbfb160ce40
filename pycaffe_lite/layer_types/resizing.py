"""The base of layers that change the height and width of (N, C, H, W)."""

from collections.abc import Sequence
from typing import Any

from pycaffe_lite.core import ONE_OR_TWO, Array, Blobs, Layer, NetError
from pycaffe_lite.layer_types.geometry import per_axis


class Resizing(Layer):
    """An optional second bottom guides it, and gets a gradient of 0."""

    num_bottoms: int | range = ONE_OR_TWO

    def out_size(self, *sizes: Sequence[Any]) -> list[Any]:
        """From each bottom's height and width. An export passes sizes that are not yet known."""
        raise NotImplementedError

    def input_grad(self, dy: Array, bottom: Blobs) -> None:
        raise NotImplementedError

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        for blob in bottom:
            if len(blob.shape) != 4 or not all(blob.shape[2:]):
                raise NetError(f"input {blob.shape} must have four axes, with a height and a width")
        top[0].reshape(*bottom[0].shape[:2], *self.out_size(*(blob.shape[2:] for blob in bottom)))

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            self.input_grad(top[0].grads.read(), bottom)
        if any(propagate_down[1:]):
            bottom[1].grads.write().fill(0)


def whole_scales(p: Any, default: int) -> list[int]:
    """How many times higher and wider the top is."""
    scales = per_axis(p, "scale", 2, default)
    if not all(float(scale).is_integer() and scale > 0 for scale in scales):
        raise NetError(f"scale must be a whole number above 0, not {p.scale:g}")
    return list(map(int, scales))
