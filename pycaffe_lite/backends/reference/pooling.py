"""Pooling over the last two axes of (N, C, H, W)."""

from math import prod

import numpy as np

from pycaffe_lite.backends.arrays import Array, Arrays, Shape
from pycaffe_lite.backends.reference.windows import chunks, fold, unfold
from pycaffe_lite.backends.window import Window

LOWEST = float(np.finfo(np.float32).min)


class PoolingKernels(Arrays):
    def max_pool(self, x: Array, y: Array, argmax: Array, window: Window) -> None:
        """`argmax` gets h·W + w of each first maximum, or −1 where a window is all NaN or −∞."""
        xp, out_size = self.xp, y.shape[2:]
        places = self._places(x.shape[2:], window, out_size)
        for images in chunks(x, window, out_size):
            windows = xp.fmax(unfold(xp, x[images], window, out_size, LOWEST), LOWEST)
            first = windows.argmax(axis=2)[:, :, None]
            winners = xp.take_along_axis(xp.broadcast_to(places, windows.shape), first, axis=2)
            y[images] = windows.max(axis=2)
            argmax[images] = xp.where(y[images] > LOWEST, winners[:, :, 0], -1)

    def max_pool_grad(self, dy: Array, argmax: Array, dx: Array, window: Window) -> None:
        places = self._places(dx.shape[2:], window, dy.shape[2:])
        for images in chunks(dx, window, dy.shape[2:]):
            windows = self.xp.where(places == argmax[images, :, None], dy[images, :, None], 0)
            dx[images] = fold(self.xp, windows, window, dx.shape[2:])

    def average_pool(self, x: Array, y: Array, window: Window) -> None:
        areas = self._areas(x.shape[2:], window, y.shape[2:])
        for images in chunks(x, window, y.shape[2:]):
            y[images] = unfold(self.xp, x[images], window, y.shape[2:]).sum(axis=2) / areas

    def average_pool_grad(self, dy: Array, dx: Array, window: Window) -> None:
        areas = self._areas(dx.shape[2:], window, dy.shape[2:])
        for images in chunks(dx, window, dy.shape[2:]):
            shares = dy[images, :, None] / areas
            shape = (*shares.shape[:2], prod(window.kernel), *dy.shape[2:])
            dx[images] = fold(self.xp, self.xp.broadcast_to(shares, shape), window, dx.shape[2:])

    def sampled_pool(self, x: Array, draws: Array, y: Array, picks: Array, window: Window) -> None:
        """Picks where each window's running sum reaches `draws` (0 to 1) times its total.

        `picks` gets positions, as `max_pool`'s `argmax` does.
        """
        xp, out_size = self.xp, y.shape[2:]
        places = self._places(x.shape[2:], window, out_size)
        for images in chunks(x, window, out_size):
            windows = unfold(xp, x[images], window, out_size)
            sums = windows.cumsum(axis=2)
            first = (sums >= draws[images, :, None] * sums[:, :, -1:]).argmax(axis=2)[:, :, None]
            for source, target in ((windows, y), (xp.broadcast_to(places, sums.shape), picks)):
                target[images] = xp.take_along_axis(source, first, axis=2)[:, :, 0]

    def weighted_pool(self, x: Array, y: Array, window: Window) -> None:
        """y = Σx² / Σx, or 0 unless Σx > 0."""
        self.average_pool(x * x, y, window)
        y *= self._inverse_means(x, y, window)

    def weighted_pool_grad(self, x: Array, dy: Array, dx: Array, window: Window) -> None:
        """dx = dy · (2x − y) / Σx, added over the windows."""
        y, through_y = self.xp.empty_like(dy), self.xp.empty_like(dx)
        self.weighted_pool(x, y, window)
        shares = dy * self._inverse_means(x, y, window)
        self.average_pool_grad(shares, dx, window)
        self.average_pool_grad(shares * y, through_y, window)
        dx[...] = 2 * x * dx - through_y

    def _inverse_means(self, x: Array, y: Array, window: Window) -> Array:
        means = self.xp.empty_like(y)
        self.average_pool(x, means, window)
        return 1 / self.xp.where(means > 0, means, np.inf)

    def _places(self, size: Shape, window: Window, out_size: Shape) -> Array:
        """(1, 1, taps, out...): the input position under each tap, −1 outside the input."""
        positions = self.xp.arange(prod(size), dtype=np.int32).reshape(1, 1, *size)
        return unfold(self.xp, positions, window, out_size, -1)

    def _areas(self, size: Shape, window: Window, out_size: Shape) -> Array:
        """Caffe's divisors: they count padding, but not what a window overhangs beyond it."""
        heights, widths = (
            self.xp.minimum(k, n + 2 * p - s * self.xp.arange(m))
            for n, m, k, s, p in zip(
                size, out_size, window.kernel, window.stride, window.pad, strict=True
            )
        )
        return (heights[:, None] * widths).astype(self.dtype)
