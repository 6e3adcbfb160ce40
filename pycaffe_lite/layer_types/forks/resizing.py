"""Layers that change the height and width of (N, C, H, W)."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.core.blob import Blob, Blobs
from pycaffe_lite.core.layer import ONE_OR_TWO, Layer
from pycaffe_lite.core.registry import register
from pycaffe_lite.errors import NetError
from pycaffe_lite.layer_types.geometry import per_axis
from pycaffe_lite.layer_types.labels import indices


class Resizing(Layer):
    """An optional second bottom guides it, and gets a gradient of 0."""

    num_bottoms = ONE_OR_TWO

    def out_size(self, *sizes: Sequence[Any]) -> list[Any]:
        """From each bottom's height and width. An export passes sizes that are not yet known."""
        raise NotImplementedError

    def input_grad(self, dy: Array, bottom: Blobs) -> None:
        raise NotImplementedError

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        for blob in bottom:
            if len(blob.shape) != 4 or not all(blob.shape[2:]):
                raise NetError(f"input {blob.shape} must have four axes, with a height and a width")
        top[0].reshape(*bottom[0].shape[:2], *self.out_size(*(blob.shape[2:] for blob in bottom)))

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            self.input_grad(top[0].grads.read(), bottom)
        if any(propagate_down[1:]):
            bottom[1].grads.write().fill(0)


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


@register("Upsample")
class Upsample(Resizing):
    """With one bottom, YOLO's layer: repeats each pixel `scale` times on both axes.

    With a MAX Pooling's second top as well, SegNet's: puts each value where that maximum was,
    among zeros. Of several values for one place, the last stays.
    """

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.upsample_param
        scales = per_axis(p, "scale", 2, default=2)
        if not all(float(scale).is_integer() and scale > 0 for scale in scales):
            raise NetError(f"scale must be a whole number above 0, not {p.scale:g}")
        self.scales, self.trims = list(map(int, scales)), (int(p.pad_out_h), int(p.pad_out_w))
        self.size = [p.upsample_h, p.upsample_w]
        if any(self.size) != all(self.size):
            raise NetError("give both upsample_h and upsample_w, or neither")
        if len(bottom) == 1 and any((*self.size, *self.trims)):
            raise NetError("upsample_h, upsample_w and pad_out need a mask as the second bottom")
        if len(bottom) == 1 and not p.ListFields():
            raise NetError("upsample_param needs a scale, since forks differ on its default")
        self.needs_host = len(bottom) == 2
        self._places, self._writers = Blob(dtype=np.intp), Blob(dtype=np.intp)
        """Where each value goes in the flattened top; and which stays in each place, or -1."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        if bottom[-1].shape != bottom[0].shape:
            raise NetError(f"mask {bottom[1].shape} must have the shape of input {bottom[0].shape}")
        super().reshape(bottom, top)
        self._planes, self._area = prod(top[0].shape[:2]), prod(top[0].shape[2:])
        self._places.reshape(bottom[0].count)
        self._writers.reshape(top[0].count)

    def out_size(self, *sizes: Sequence[Any]) -> list[Any]:
        if all(self.size):
            return self.size
        return [n * s - trim for n, s, trim in zip(sizes[0], self.scales, self.trims, strict=True)]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x, y = bottom[0].values.read(), top[0].values.write()
        if len(bottom) == 1:
            self._blocks(y, x)[...] = x[:, :, :, None, :, None]
        else:
            self._find_writers(bottom)
            writers = self._writers.values.read(*y.shape)
            y[...] = self.xp.where(writers < 0, 0, x.reshape(-1)[writers])

    def input_grad(self, dy: Array, bottom: Blobs) -> None:
        dx = bottom[0].grads.write()
        if len(bottom) == 1:
            dx[...] = self._blocks(dy, dx).sum((3, 5))
            return
        places, writers = self._places.values.read(-1), self._writers.values.read(-1)
        dx.reshape(-1)[...] = dy.reshape(-1)[places] * (writers[places] == self.xp.arange(dx.size))

    def _blocks(self, y: Array, x: Array) -> Array:
        return y.reshape(*x.shape[:3], self.scales[0], x.shape[3], self.scales[1])

    def _find_writers(self, bottom: Blobs) -> None:
        xp, mask = self.xp, bottom[1].values.read(self._planes, prod(bottom[1].shape[2:]))
        places, writers = self._places.values.write(*mask.shape), self._writers.values.write(-1)
        places[...] = indices(xp, mask, self._area, "mask position", "places in the output")
        places += self._area * xp.arange(self._planes)[:, None]
        writers.fill(-1)
        # In a plain assignment, a GPU would keep any one of several values for a place.
        xp.maximum.at(writers, places.reshape(-1), xp.arange(places.size))
