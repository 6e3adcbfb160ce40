"""Kernels that treat each element alone."""

from collections.abc import Sequence

from pycaffe_lite.backends.arrays import Array, Arrays


class ElementKernels(Arrays):
    def relu(self, x: Array, y: Array, slope: float) -> None:
        y[...] = self.xp.maximum(x, 0) + slope * self.xp.minimum(x, 0)

    def relu_grad(self, x: Array, dy: Array, dx: Array, slope: float) -> None:
        dx[...] = self.xp.where(x > 0, dy, slope * dy)

    def weighted_sum(self, terms: Sequence[Array], weights: Sequence[float], y: Array) -> None:
        """y = Σ weight · term. y may be the first term."""
        total = terms[0]
        if weights[0] != 1 or len(terms) == 1:
            total = self.xp.multiply(total, weights[0], out=y)
        for term, weight in zip(terms[1:], weights[1:], strict=True):
            total = self.xp.add(total, term if weight == 1 else weight * term, out=y)
