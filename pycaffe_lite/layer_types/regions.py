"""Bases of the forks' layers that pool regions of an image's features."""

from math import prod

import numpy as np

from pycaffe_lite.core import Array, Blobs, Layer, NetError, Shape
from pycaffe_lite.layer_types.labels import indices

_MAX_COORDINATE = 2**24


class RegionPooling(Layer):
    """Gives a grid of `bins` for each region of (N, C, H, W).

    The second bottom has a row (image, x1, y1, x2, y2) for each region, both corners included,
    and gets a gradient of 0. `scale` turns its pixels into those of the first.
    """

    num_bottoms = 2
    needs_host = True
    bins: tuple[int, int]
    scale: float

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape, regions = bottom[0].shape, bottom[1].shape
        if len(shape) != 4 or not bottom[0].count:
            raise NetError(f"input {shape} must have four axes, and values")
        if not regions or bottom[1].count != 5 * regions[0]:
            raise NetError(f"the regions must be rows of 5 numbers, not of shape {regions}")
        top[0].reshape(regions[0], self.top_channels(shape), *self.bins)

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            bottom[0].grads.write()[...] = self.features_grad(top[0].grads.read(), bottom)
        if propagate_down[1]:
            bottom[1].grads.write().fill(0)

    def top_channels(self, shape: Shape) -> int:
        return shape[1]

    def features_grad(self, dy: Array, bottom: Blobs) -> Array:
        raise NotImplementedError

    def regions(self, bottom: Blobs) -> tuple[Array, Array]:
        """Each one's image, and its corners: in float32 as in the forks, whose rounding matters."""
        rows = bottom[1].values.read_on_host().reshape(-1, 5)
        images = indices(np, rows[:, 0], bottom[0].shape[0], "a region's image", "images")
        if not (abs(rows[:, 1:] * self.scale) < _MAX_COORDINATE).all():
            raise NetError("a region has a corner that is not finite, or far outside any image")
        return images, rows[:, 1:].astype(np.float32)


class CornerPooling(RegionPooling):
    """Each bin is a weighted sum of four cells of a table, in two of its rows and two columns.

    The table is (N, planes, rows, columns, channels), with one plane for all bins or one for each.
    """

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        table = self.table(bottom[0].values.read_any())
        cells = table.reshape(-1, table.shape[-1])
        y = sum(cells[places] * weights for places, weights in self._corners(bottom))
        top[0].values.write()[...] = self.xp.moveaxis(y, -1, 1)

    def features_grad(self, dy: Array, bottom: Blobs) -> Array:
        shape, dy = self.table_shape(bottom[0].shape), dy.transpose(0, 2, 3, 1)
        cells = self.xp.zeros((prod(shape[:-1]), shape[-1]), np.float64)
        for places, weights in self._corners(bottom):
            self.ops.add_rows(cells, places.ravel(), (dy * weights).reshape(-1, shape[-1]))
        return self.table_grad(cells.reshape(shape))

    def table_shape(self, shape: Shape) -> Shape:
        return shape[0], 1, *shape[2:], shape[1]

    def table(self, x: Array) -> Array:
        return x.transpose(0, 2, 3, 1)[:, None]

    def table_grad(self, d_table: Array) -> Array:
        return d_table[:, 0].transpose(0, 3, 1, 2)

    def taps(self, first: Array, last: Array, bins: int, size: int) -> tuple[Array, Array]:
        """On one axis, each bin's two places in the table and their weights: (2, regions, bins)."""
        raise NotImplementedError

    def _corners(self, bottom: Blobs) -> list[tuple[Array, Array]]:
        """Four times: a place in the flattened table, and its weight, for each region and bin."""
        images, corners = self.regions(bottom)
        (x1, y1, x2, y2), shape = corners.T[:, :, None], bottom[0].shape
        _, planes, rows, columns, _ = self.table_shape(shape)
        plane = images[:, None, None] * planes + np.resize(np.arange(planes), self.bins)
        return [
            (
                self.xp.asarray((plane * rows + row[:, :, None]) * columns + column[:, None]),
                self.xp.asarray(down[:, :, None, None] * across[:, None, :, None]),
            )
            for row, down in zip(*self.taps(y1, y2, self.bins[0], shape[2]), strict=True)
            for column, across in zip(*self.taps(x1, x2, self.bins[1], shape[3]), strict=True)
        ]


def round_half_away(x: Array) -> Array:
    """As C rounds. Unlike adding a half, this is exact."""
    return np.trunc(2 * x) - np.trunc(x)
