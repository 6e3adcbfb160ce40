"""Local response normalization of (N, C, H, W)."""

from typing import NamedTuple

from pycaffe_lite.backends.arrays import Array, Arrays, Shape


class Neighborhood(NamedTuple):
    """base = k + weight · Σx², over `size` elements on each of `axes`, centred and zero-padded."""

    axes: Shape
    size: int
    k: float
    weight: float
    beta: float


class LRNKernels(Arrays):
    def lrn(self, x: Array, y: Array, base: Array, near: Neighborhood) -> None:
        """y = x · base^−β. Fills `base` too."""
        self._sum_neighbors(self.xp.square(x, out=y), base, near)
        base *= near.weight
        base += near.k
        self.xp.power(base, -near.beta, out=y)
        y *= x

    def lrn_grad(self, x: Array, base: Array, dy: Array, dx: Array, near: Neighborhood) -> None:
        """dx = dy · base^−β − 2β · weight · x · Σ dy · x · base^(−β−1)"""
        direct = base**-near.beta
        direct *= dy
        shares = direct * x
        shares /= base
        self._sum_neighbors(shares, dx, near)
        dx *= x
        dx *= -2 * near.beta * near.weight
        dx += direct

    def _sum_neighbors(self, terms: Array, sums: Array, near: Neighborhood) -> None:
        """Overwrites `terms`, if there are several axes."""
        sums[...] = terms
        for axis in near.axes:
            if axis != near.axes[0]:
                terms[...] = sums
            source, target = terms.swapaxes(0, axis), sums.swapaxes(0, axis)
            for distance in range(1, min(near.size // 2 + 1, len(source))):
                target[distance:] += source[:-distance]
                target[:-distance] += source[distance:]
