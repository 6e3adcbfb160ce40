"""Combining blobs of one shape, element by element."""

from collections.abc import Sequence

from pycaffe_lite.backends.operations import Add, Operation
from pycaffe_lite.core import ONE_OR_MORE, Array, Blobs, Layer, NetError, Role, register
from pycaffe_lite.schema import messages as pb


@register("Eltwise")
class Eltwise(Layer):
    """The sum of the bottoms, each times its `coeff`, or their product, or their maximum."""

    num_bottoms = ONE_OR_MORE[1:]
    roles = Role.PER_CHANNEL

    @property
    def operation(self) -> str:
        return pb.enum_name(self.spec.eltwise_param, "operation")

    @property
    def works_in_place(self) -> bool:  # type: ignore[override]
        return self.operation == "SUM"  # The others need their bottoms in backward.

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        given = list(self.spec.eltwise_param.coeff)
        if given and self.operation == "PROD":
            raise NetError("PROD takes no coeff")
        if given and len(given) != len(bottom):
            raise NetError(f"coeff has {len(given)} values for {len(bottom)} bottoms")
        self.coeffs: list[float] = given or [1.0] * len(bottom)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape = bottom[0].shape
        for other in bottom[1:]:
            if other.shape != shape:
                raise NetError(f"its bottoms differ in shape: {shape} and {other.shape}")
        top[0].reshape(*shape)

    @property
    def uses_only_ops(self) -> bool:  # type: ignore[override]
        return self.operation == "SUM"

    def operations(self) -> Sequence[Operation]:
        return [Add()] if self.operation == "SUM" and self.coeffs == [1, 1] else ()

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        xs = [blob.values.read_any() for blob in bottom]
        y = top[0].values.write_any(like=xs[0])
        if self.operation == "SUM":
            self.ops.weighted_sum(xs, self.coeffs, y)
        else:
            self._combine(xs, y)

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        xs, dy = [blob.values.read_any() for blob in bottom], top[0].grads.read_any()
        winners = self._winners(xs) if self.operation == "MAX" else None
        # The first bottom comes last: in place, its gradient replaces dy.
        for i in reversed(range(len(bottom))):
            if not propagate_down[i]:
                continue
            dx = bottom[i].grads.write_any(like=dy)
            if self.operation == "SUM":
                self.ops.weighted_sum([dy], [self.coeffs[i]], dx)
            elif self.operation == "PROD":
                self._combine([dy, *xs[:i], *xs[i + 1 :]], dx)
            else:
                dx[...] = self.xp.where(winners == i, dy, 0)

    def _combine(self, terms: Sequence[Array], out: Array) -> None:
        combine = self.xp.multiply if self.operation == "PROD" else self.xp.maximum
        result, *others = terms
        for term in others:
            result = combine(result, term, out=out)

    def _winners(self, xs: Sequence[Array]) -> Array:
        """Which bottom holds each maximum. In a tie, Caffe tries the second, then the first."""
        best, winners = xs[1], self.xp.ones_like(xs[1], dtype="int32")
        for i in (0, *range(2, len(xs))):
            winners = self.xp.where(xs[i] > best, i, winners)
            best = self.xp.maximum(best, xs[i])
        return winners
