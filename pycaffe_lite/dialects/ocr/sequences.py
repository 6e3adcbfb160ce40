"""Turning a map into sequences, and reading them in both directions."""

from pycaffe_lite.core import Blobs, NetError, Role, Shape, register
from pycaffe_lite.dialects import junhyukoh
from pycaffe_lite.layer_types.reversing import Reversing
from pycaffe_lite.layer_types.shaping import Transposing


@register("Transpose")
class Transpose(Transposing):
    """Puts the axes in the order of `dim`."""

    roles = Role.ROUTING

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.order, self.folded = tuple(self.spec.transpose_param.dim), bottom[0].shape
        if sorted(self.order) != list(range(len(self.folded))):
            raise NetError(f"dim {list(self.order)} must name each axis of {self.folded} once")
        top[0].reshape(*(self.folded[axis] for axis in self.order))


@register("Reverse")
class Reverse(Reversing):
    """Reverses one axis, by default the first, which is time."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.axes = (bottom[0].canonical_axis(self.spec.reverse_param.axis),)
        top[0].reshape(*bottom[0].shape)


@register("Lstm")
class Lstm(junhyukoh.Lstm):
    """Turns (T, N, ...) into (T, N, H), whatever `batch_size` says."""

    def has_stream_axis(self, shape: Shape) -> bool:
        if len(shape) < 3:
            raise NetError(f"input {shape} must be (T, N, ...); for rows, give --fork junhyukoh")
        return True
