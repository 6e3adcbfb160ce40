"""Layers that weigh each channel on its own."""

from collections.abc import Sequence

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.core.blob import Blobs
from pycaffe_lite.core.layer import Layer
from pycaffe_lite.core.registry import register
from pycaffe_lite.core.roles import Role
from pycaffe_lite.errors import NetError
from pycaffe_lite.layer_types.convolution import Convolution
from pycaffe_lite.schema import messages as pb


@register("DepthwiseConvolution")
@register("ConvolutionDepthwise")
class DepthwiseConvolution(Convolution):
    """A Convolution with one group for each channel, and by default one filter for each too."""

    roles = Role.LINEAR

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.convolution_param
        channels = bottom[0].around(p.axis)[1]
        if p.group not in (1, channels):
            raise NetError(f"group {p.group} must equal the {channels} input channels")
        p.group, p.num_output = channels, p.num_output or channels
        super().setup(bottom, top)


@register("Axpy")
class Axpy(Layer):
    """a · x + y for bottoms a, x and y, where a has one factor for each sample and channel."""

    num_bottoms = 3

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        a, x, y = (blob.shape for blob in bottom)
        if x != y or len(x) < 2 or a[:2] != x[:2] or set(a[2:]) - {1}:
            raise NetError(f"bottoms {a}, {x} and {y} must be (N, C) and twice (N, C, ...)")
        self._factor_shape = (*x[:2], *(1 for _ in x[2:]))
        top[0].reshape(*x)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        a, x = bottom[0].values.read(*self._factor_shape), bottom[1].values.read_any()
        result = self.xp.multiply(a, x, out=top[0].values.write_any(like=x))
        result += bottom[2].values.read_any()

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        a, x = bottom[0].values.read(*self._factor_shape), bottom[1].values.read_any()
        dz = top[0].grads.read_any()
        if propagate_down[0]:
            bottom[0].grads.write(*x.shape[:2])[...] = (dz * x).sum(tuple(range(2, x.ndim)))
        if propagate_down[1]:
            self.xp.multiply(a, dz, out=bottom[1].grads.write_any(like=dz))
        if propagate_down[2]:
            bottom[2].grads.copy(top[0].grads)


@register("Normalize")
class Normalize(Layer):
    """y = s · x / √(Σx² + eps), summed over the channels, and with `across_spatial` over space.

    s starts at 1. It has a value for each channel, or is a scalar under `channel_shared`.
    """

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.norm_param
        self.eps, self.channels = p.eps, bottom[0].around(1)[1]
        filler = p.scale_filler if p.HasField("scale_filler") else pb.FillerParameter(value=1)
        self.scale = self.add_param(() if p.channel_shared else (self.channels,), filler)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape = bottom[0].shape
        if shape[1:2] != (self.channels,):
            raise NetError(f"input {shape} must have {self.channels} channels")
        self.axes = tuple(range(1, len(shape) if self.spec.norm_param.across_spatial else 2))
        self.scale_shape = (self.scale.count, *(1 for _ in shape[2:]))
        top[0].reshape(*shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].values.read_any()
        y = self.xp.divide(x, self._norms(x), out=top[0].values.write_any(like=x))
        y *= self.scale.values.read(*self.scale_shape)

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        """With u = x / norm and turn = s · dy, dx = (turn − u · Σ turn · u) / norm."""
        x, dy = bottom[0].values.read_any(), top[0].grads.read_any()
        norms = self._norms(x)
        direction = x / norms
        if self.scale.needs_grad:
            sums = self.ops.channel_sums(dy, times=direction)
            self.scale.grads.update()[...] += sums if self.scale.shape else sums.sum()
        if propagate_down[0]:
            turn = dy * self.scale.values.read(*self.scale_shape)
            along = (turn * direction).sum(self.axes, keepdims=True)
            bottom[0].grads.write_any(like=dy)[...] = (turn - direction * along) / norms

    def _norms(self, x: Array) -> Array:
        return self.xp.sqrt((x * x).sum(self.axes, keepdims=True) + self.eps)
