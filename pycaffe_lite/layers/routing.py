"""Layers that move values between blobs without computing new ones."""

from collections.abc import Sequence

from pycaffe_lite.core.blob import Blobs
from pycaffe_lite.core.layer import ONE_OR_MORE, Layer, register


@register("Split")
class Split(Layer):
    """Gives each reader of a blob a gradient of its own, and adds those up."""

    num_tops = ONE_OR_MORE

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        for blob in top:
            blob.reshape(*bottom[0].shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        for index, blob in enumerate(top):
            if index in self.overwritten_tops:
                blob.values.copy(bottom[0].values)
            else:
                blob.values.mirror(bottom[0].values)

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        first, *others = (blob.grads.read_any() for blob in top)
        dx = bottom[0].grads.write_any(like=first)
        dx[...] = first
        for dy in others:
            dx += dy
