"""Kernels that treat each element alone."""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite.backends.arrays import Array, ArrayModule, Arrays


def logistic(xp: ArrayModule, x: Array) -> Array:
    """σ(x) = 1 / (1 + e⁻ˣ)."""
    with np.errstate(over="ignore"):
        return 1 / (1 + xp.exp(-x))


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

    def scale_rows(self, x: Array, factors: Array, y: Array, plus: Array | None = None) -> None:
        """y = x · factors + plus, for matrices and a column of factors. y may be x."""
        self.xp.multiply(x, factors, out=y)
        if plus is not None:
            y += plus

    def threshold(self, latent: Array, w: Array, limit: float) -> None:
        """w = latent · (1 − (limit / latent)⁴) above the limit, and else 0. It has no jump."""
        is_kept = abs(latent) > limit
        ratio = (limit / self.xp.where(is_kept, latent, 1)) ** 2
        w[...] = self.xp.where(is_kept, latent * (1 - ratio * ratio), latent - latent)

    def scale_where_zero(self, w: Array, x: Array, factor: float) -> None:
        x[...] = self.xp.where(w == 0, factor * x, x)
