"""Normalization with nothing to learn."""

from pycaffe_lite.core import (
    ONE_OR_TWO,
    Array,
    Blobs,
    Layer,
    NetError,
    Role,
    fields_given,
    register,
)
from pycaffe_lite.errors import not_one_of
from pycaffe_lite.schema import messages as pb

_NORMS = ("L1", "L2")


def _evidence(spec: pb.LayerParameter) -> str:
    if len(spec.top) == 2:
        return "two tops"
    misplaced = fields_given(spec.softmax_param, "normalize_type")
    return fields_given(spec, "normalize_param") or misplaced


@register("Normalize", evidence=_evidence, is_usual=True)
class Normalize(Layer):
    """y = x / norm at each position, where norm is √(Σx² + eps) or Σ|x| + eps over the channels.

    An optional second top gets the norms. The tops have four axes, unless the first is in place.
    """

    roles = Role.SHOWS_ROUNDING
    num_tops = ONE_OR_TWO
    eps = 1e-6
    axes: tuple[int, ...] = (1,)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        kind, stray = self.spec.normalize_param.normalize_type, self.spec.softmax_param
        if kind not in _NORMS:
            raise NetError(not_one_of("normalize_type", kind, _NORMS))
        if stray.HasField("normalize_type") and stray.normalize_type != kind:
            raise NetError("its normalize_type belongs in normalize_param, not in softmax_param")
        self.is_l2 = kind == "L2"

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        x, in_place = bottom[0], self.spec.top[0] == self.spec.bottom[0]
        self.shape = x.num, x.channels, x.height, x.width
        top[0].reshape(*(x.shape if in_place else self.shape))
        for norms in top[1:]:
            norms.reshape(x.num, 1, x.height, x.width)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].values.read(*self.shape)
        norms = self._norms(x)
        self.xp.divide(x, norms, out=top[0].values.write(*self.shape))
        for blob in top[1:]:
            blob.values.write()[...] = norms

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        p = self.spec.normalize_param
        x, dy = bottom[0].values.read(*self.shape), top[0].grads.read(*self.shape)
        norms, dx = self._norms(x), bottom[0].grads.write(*self.shape)
        y = x / norms
        norm_slopes = y if self.is_l2 else self.xp.sign(x)
        dx[...] = dy - norm_slopes * (y * dy).sum(self.axes, keepdims=True)
        if not p.fix_gradient:
            dx /= norms
        if p.bp_norm and len(top) > 1:
            dx += norm_slopes * top[1].grads.read()

    def _norms(self, x: Array) -> Array:
        sums = (x * x if self.is_l2 else abs(x)).sum(self.axes, keepdims=True) + self.eps
        return self.xp.sqrt(sums) if self.is_l2 else sums
