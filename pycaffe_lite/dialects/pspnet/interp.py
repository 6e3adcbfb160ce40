"""Bilinear resizing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pycaffe_lite.core import Array, Blobs, NetError, register
from pycaffe_lite.layer_types.resizing import Resizing


@register("Interp")
class Interp(Resizing):
    """Bilinear resizing that keeps the corner pixels in the corners. Negative pads crop first.

    The size comes from the factors, from `height` and `width`, or from the second bottom.
    """

    needs_host = True  # CuPy's `@` cannot be recorded.

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.interp_param
        factors = p.HasField("shrink_factor") + p.HasField("zoom_factor")
        # In the fork one factor overrides the size, but the size overrides two.
        self.is_fixed = (p.HasField("height") or p.HasField("width")) and factors != 1
        if bool(factors or self.is_fixed) == (len(bottom) == 2):
            raise NetError(
                "give either a second bottom, or height and width, zoom_factor or shrink_factor"
            )
        if min(p.zoom_factor, p.shrink_factor, *((p.height, p.width) * self.is_fixed)) < 1:
            raise NetError("height, width, zoom_factor and shrink_factor must be above 0")
        if max(p.pad_beg, p.pad_end) > 0:
            raise NetError("pad_beg and pad_end can only crop, so they must be 0 or below")
        self.start, self.cropped = -p.pad_beg, -p.pad_beg - p.pad_end

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        if min(bottom[0].shape[2:], default=self.cropped + 1) <= self.cropped:
            raise NetError(f"its pads leave nothing of input {bottom[0].shape}")
        super().reshape(bottom, top)

    def out_size(self, *sizes: Sequence[Any]) -> list[Any]:
        p = self.spec.interp_param
        if len(sizes) == 2:
            return list(sizes[1])
        if self.is_fixed:
            return [p.height, p.width]
        return [(n - (self.cropped + 1)) // p.shrink_factor * p.zoom_factor + 1 for n in sizes[0]]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x, y = bottom[0].values.read(), top[0].values.write()
        left, right, across = self._neighbours(x.shape[3], y.shape[3])
        rows = x.take(left, 3) * (1 - across) + x.take(right, 3) * across
        above, below, down = self._neighbours(x.shape[2], y.shape[2])
        self.xp.multiply(rows.take(above, 2), 1 - down[:, None], out=y)
        y += rows.take(below, 2) * down[:, None]

    def input_grad(self, dy: Array, bottom: Blobs) -> None:
        dx = bottom[0].grads.write()
        down, across = (self._matrix(dx.shape[axis], dy.shape[axis]) for axis in (2, 3))
        dx[...] = down.T @ dy @ across

    def _neighbours(self, size: int, out_size: int) -> tuple[Array, Array, Array]:
        """For each output on one axis: the inputs before and after it, and the second's weight."""
        last = self.start + size - self.cropped - 1
        places = self.xp.linspace(self.start, last, out_size)
        before = places.astype(np.intp)
        return before, self.xp.minimum(before + 1, last), (places - before).astype(self.ops.dtype)

    def _matrix(self, size: int, out_size: int) -> Array:
        before, after, weight = (column[:, None] for column in self._neighbours(size, out_size))
        inputs = self.xp.arange(size)
        return (inputs == before) * (1 - weight) + (inputs == after) * weight
