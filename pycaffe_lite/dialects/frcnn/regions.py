"""Fast R-CNN's pooling of regions."""

import numpy as np

from pycaffe_lite.core import Array, Blob, Blobs, NetError, register
from pycaffe_lite.layer_types.regions import RegionPooling, round_half_away


@register("ROIPooling")
class ROIPooling(RegionPooling):
    """The maximum in each of `pooled_h` by `pooled_w` bins. One outside the image gives 0."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.roi_pooling_param
        self.bins, self.scale = (p.pooled_h, p.pooled_w), p.spatial_scale
        if not all(self.bins) or not self.scale > 0:
            raise NetError("pooled_h, pooled_w and spatial_scale must be above 0")
        self._sources = Blob(dtype=np.int32)
        """Each maximum's place in the flattened bottom, counted from 1. An empty bin has 0."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        super().reshape(bottom, top)
        self._sources.reshape(*top[0].shape)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        xp, (count, channels, height, width) = self.xp, bottom[0].shape
        images, corners = self.regions(bottom)
        x1, y1, x2, y2 = round_half_away(corners * np.float32(self.scale)).T
        rows, columns = _edges(y1, y2, self.bins[0], height), _edges(x1, x2, self.bins[1], width)

        pixels = bottom[0].values.read_any().transpose(0, 2, 3, 1)
        pixels = xp.ascontiguousarray(pixels).reshape(count, height * width, channels)
        planes = xp.arange(count * channels).reshape(count, channels, 1, 1) * (height * width)
        y, sources = top[0].values.write(), self._sources.values.write()
        for i, image in enumerate(images.tolist()):
            places, filled = map(xp.asarray, _bin_contents(rows[i], columns[i], width))
            windows = pixels[image][places]  # (bins down, bins across, taps, channels)
            winners = xp.take_along_axis(places, windows.argmax(2), 2)
            y[i] = xp.where(filled, windows.max(2).transpose(2, 0, 1), 0)
            sources[i] = filled * (planes[image] + winners.transpose(2, 0, 1) + 1)

    def features_grad(self, dy: Array, bottom: Blobs) -> Array:
        sums = self.xp.zeros(bottom[0].count + 1, self.ops.dtype)
        self.ops.add_rows(sums, self._sources.values.read().ravel(), dy.ravel())
        return sums[1:].reshape(bottom[0].shape)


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
