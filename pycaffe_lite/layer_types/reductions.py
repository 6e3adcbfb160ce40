"""Layers that sum up, or rank, the values along some axes."""

from math import prod

from pycaffe_lite.core import Array, Blobs, Layer, NetError, Role, register
from pycaffe_lite.schema import messages as pb


@register("Reduction")
class Reduction(Layer):
    """y = coeff times Σx, Σ|x|, Σx² or the mean of x, over all the axes from `axis` on."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        p, shape = self.spec.reduction_param, bottom[0].shape
        self.operation, self.axis = pb.enum_name(p, "operation"), bottom[0].canonical_axis(p.axis)
        self._rows = prod(shape[: self.axis]), prod(shape[self.axis :])
        self.factor = p.coeff / max(1, self._rows[1]) if self.operation == "MEAN" else p.coeff
        top[0].reshape(*shape[: self.axis])

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        terms = bottom[0].values.read(*self._rows)
        if self.operation == "ASUM":
            terms = self.xp.abs(terms)
        elif self.operation == "SUMSQ":
            terms = terms * terms
        top[0].values.write(-1)[...] = self.factor * terms.sum(axis=1)

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        x, dx = bottom[0].values.read(*self._rows), bottom[0].grads.write(*self._rows)
        dx[...] = self.factor * top[0].grads.read(-1, 1)
        if self.operation == "ASUM":
            dx *= self.xp.sign(x)
        elif self.operation == "SUMSQ":
            dx *= 2 * x


@register("ArgMax")
class ArgMax(Layer):
    """The indices of the `top_k` largest values along `axis` or, without one, in each sample.

    Ties go to the highest index. `out_max_val` gives the values: with an axis in place of the
    indices, and without one after them.
    """

    roles = Role.SHOWS_ROUNDING
    differentiable_bottoms = ()

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        p, shape = self.spec.argmax_param, bottom[0].shape
        self.top_k, self.gives_values = p.top_k, p.out_max_val
        self.axis = bottom[0].canonical_axis(p.axis) if p.HasField("axis") else None
        if self.axis is None:
            _, samples, width = bottom[0].around(0)
            self._folded = samples, width, 1
            top[0].reshape(samples, 1 + self.gives_values, self.top_k, *(1 for _ in shape[3:]))
        else:
            self._folded = bottom[0].around(self.axis)
            top[0].reshape(*shape[: self.axis], self.top_k, *shape[self.axis + 1 :])
        if not 1 <= self.top_k <= self._folded[1]:
            raise NetError(f"top_k must be from 1 to {self._folded[1]}, not {self.top_k}")

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].values.read(*self._folded)
        result = indices = self._rank(x)
        if self.gives_values:
            values = self.xp.take_along_axis(x, indices, axis=1)
            result = self.xp.stack([indices, values], axis=1) if self.axis is None else values
        top[0].values.write(*result.shape)[...] = result

    def _rank(self, x: Array) -> Array:
        if self.top_k == 1:
            return x.shape[1] - 1 - x[:, ::-1].argmax(axis=1, keepdims=True)
        return self.xp.argsort(x, axis=1, kind="stable")[:, ::-1][:, : self.top_k]
