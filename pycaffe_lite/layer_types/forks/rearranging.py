"""Layers that move values and change none."""

from collections.abc import Sequence

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.core.blob import Blobs
from pycaffe_lite.core.layer import Layer
from pycaffe_lite.core.registry import register
from pycaffe_lite.core.roles import Role
from pycaffe_lite.errors import NetError
from pycaffe_lite.layer_types.shaping import Crop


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


@register("Permute")
class Permute(Transposing):
    """Puts the axes in `order`. Those that it leaves out follow, as they were."""

    roles = Role.ROUTING

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        given, self.folded = list(self.spec.permute_param.order), bottom[0].shape
        self.order = (*given, *(axis for axis in range(len(self.folded)) if axis not in given))
        if len(self.order) != len(self.folded):
            raise NetError(f"order {given} must name distinct axes of input {self.folded}")
        top[0].reshape(*(self.folded[axis] for axis in self.order))


@register("ShuffleChannel")
class ShuffleChannel(Transposing):
    """Takes one channel from each `group` in turn: a a a b b b becomes a b a b a b."""

    order = (0, 2, 1, 3)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        batch, channels, size = bottom[0].around(1)
        self.groups = self.spec.shuffle_channel_param.group
        if not self.groups or channels % self.groups:
            raise NetError(f"group {self.groups} must divide the {channels} input channels")
        self.folded = batch, self.groups, channels // self.groups, size
        top[0].reshape(*bottom[0].shape)


@register("CropCenter")
class CropCenter(Crop):
    """Cuts each axis's `crop_size` off both of its ends."""

    num_bottoms = 1

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.margins, shape = list(self.spec.crop_center_param.crop_size), bottom[0].shape
        if len(self.margins) != len(shape):
            raise NetError(f"crop_size {self.margins} needs a value for each axis of input {shape}")
        self.region = tuple(slice(m, n - m) for m, n in zip(self.margins, shape, strict=True))
        sizes = [part.stop - part.start for part in self.region]
        if min(sizes, default=1) < 1:
            raise NetError(f"crop_size {self.margins} leaves nothing of input {shape}")
        top[0].reshape(*sizes)
