"""L2 normalization with a learned scale."""

from pycaffe_lite.core import Array, Blobs, Layer, NetError, Role, fields_given, register
from pycaffe_lite.schema import messages as pb


def _evidence(spec: pb.LayerParameter) -> str:
    has_scale = spec.param or spec.blobs
    return fields_given(spec, "norm_param") or ("a parameter" if has_scale else "")


@register("Normalize", evidence=_evidence, stores=bool)
class Normalize(Layer):
    """y = s · x / √(Σx² + eps), summed over the channels, and with `across_spatial` over space.

    s starts at 1. It has a value for each channel, or is a scalar under `channel_shared`.
    """

    roles = Role.SHOWS_ROUNDING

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

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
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
