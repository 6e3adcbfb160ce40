"""Mirroring images."""

from pycaffe_lite.core import Blobs, NetError, register
from pycaffe_lite.layer_types.reversing import Reversing


@register("Flip")
class Flip(Reversing):
    """Mirrors the width, the height or both."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        p, shape = self.spec.flip_param, bottom[0].shape
        if len(shape) > 4:
            raise NetError(f"input {shape} has more than four axes")
        wanted = {2: p.flip_height, 3: p.flip_width}
        self.axes = tuple(axis for axis in range(2, len(shape)) if wanted[axis])
        top[0].reshape(*shape)
