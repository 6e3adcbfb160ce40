"""The base of layers that reorder axes."""

from collections.abc import Sequence

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.core.blob import Blobs
from pycaffe_lite.core.layer import Layer


class Transposing(Layer):
    """Views the bottom with the shape `folded`, and puts those axes in `order`."""

    folded: Shape
    order: Shape

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].values
        view = x.read_any() if x.shape == self.folded else x.read(*self.folded)
        moved = view.transpose(self.order)
        top[0].values.write(*moved.shape)[...] = moved

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        moved = bottom[0].grads.write(*self.folded).transpose(self.order)
        moved[...] = top[0].grads.read(*moved.shape)
