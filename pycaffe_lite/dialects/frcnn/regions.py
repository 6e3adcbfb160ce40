"""Fast R-CNN's pooling of regions."""

import numpy as np

from pycaffe_lite.core import Array, Blob, Blobs, Layer, NetError, register
from pycaffe_lite.layer_types.labels import indices

_MAX_COORDINATE = 2**24


@register("ROIPooling")
class ROIPooling(Layer):
    """Cuts regions of (N, C, H, W) into `pooled_h` by `pooled_w` bins, and takes their maxima.

    The second bottom has a row (image, x1, y1, x2, y2) for each region, both corners included,
    and gets a gradient of 0. A bin that lies outside the image gives 0.
    """

    num_bottoms = 2
    needs_host = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.roi_pooling_param
        self.bins, self.scale = (p.pooled_h, p.pooled_w), p.spatial_scale
        if not all(self.bins) or not self.scale > 0:
            raise NetError("pooled_h, pooled_w and spatial_scale must be above 0")
        self._sources = Blob(dtype=np.int32)
        """Each maximum's place in the flattened bottom, counted from 1. An empty bin has 0."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape, regions = bottom[0].shape, bottom[1].shape
        if len(shape) != 4 or not bottom[0].count:
            raise NetError(f"input {shape} must have four axes, and values")
        if not regions or bottom[1].count != 5 * regions[0]:
            raise NetError(f"the regions must be rows of 5 numbers, not of shape {regions}")
        for blob in (top[0], self._sources):
            blob.reshape(regions[0], shape[1], *self.bins)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        xp, (count, channels, height, width) = self.xp, bottom[0].shape
        regions = bottom[1].values.read_on_host().reshape(-1, 5)
        images = indices(np, regions[:, 0], count, "a region's image", "images").tolist()
        corners = regions[:, 1:].astype(np.float32) * np.float32(self.scale)
        if not (abs(corners) < _MAX_COORDINATE).all():
            raise NetError("a region has a corner that is not finite, or far outside any image")
        x1, y1, x2, y2 = np.trunc(corners + np.copysign(0.5, corners.astype(float))).T
        rows, columns = _edges(y1, y2, self.bins[0], height), _edges(x1, x2, self.bins[1], width)

        pixels = bottom[0].values.read_any().transpose(0, 2, 3, 1)
        pixels = xp.ascontiguousarray(pixels).reshape(count, height * width, channels)
        planes = xp.arange(count * channels).reshape(count, channels, 1, 1) * (height * width)
        y, sources = top[0].values.write(), self._sources.values.write()
        for i, image in enumerate(images):
            places, filled = map(xp.asarray, _bin_contents(rows[i], columns[i], width))
            windows = pixels[image][places]  # (bins down, bins across, taps, channels)
            winners = xp.take_along_axis(places, windows.argmax(2), 2)
            y[i] = xp.where(filled, windows.max(2).transpose(2, 0, 1), 0)
            sources[i] = filled * (planes[image] + winners.transpose(2, 0, 1) + 1)

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        if propagate_down[0]:
            sums = self.xp.zeros(bottom[0].count + 1, self.ops.dtype)
            self.ops.add_rows(
                sums, self._sources.values.read().ravel(), top[0].grads.read().ravel()
            )
            bottom[0].grads.write(-1)[...] = sums[1:]
        if propagate_down[1]:
            bottom[1].grads.write().fill(0)


def _edges(first: Array, last: Array, bins: int, size: int) -> Array:
    """(regions, 2, bins): where each bin starts and stops on one axis."""
    # In float32 as in the fork, whose rounding moves an edge now and then.
    step = np.maximum(last - first + 1, 1).astype(np.float32) / np.float32(bins)
    marks = step[:, None] * np.arange(bins + 1, dtype=np.float32)
    edges = np.stack([np.floor(marks[:, :-1]), np.ceil(marks[:, 1:])], 1) + first[:, None, None]
    return edges.clip(0, size).astype(np.intp)


def _bin_contents(rows: Array, columns: Array, width: int) -> tuple[Array, Array]:
    """The pixels of each bin, with repeats to give all as many; and which bins have any."""
    down, across = (
        np.minimum(start[:, None] + np.arange(max(1, *(stop - start))), stop[:, None] - 1).clip(0)
        for start, stop in (rows, columns)
    )
    places = down[:, None, :, None] * width + across[None, :, None, :]
    filled = (rows[0] < rows[1])[:, None] & (columns[0] < columns[1])
    return places.reshape(*filled.shape, -1), filled
