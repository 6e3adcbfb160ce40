"""Position-sensitive pooling of regions."""

import numpy as np

from pycaffe_lite.core import Array, Blobs, NetError, Shape, register
from pycaffe_lite.layer_types.regions import CornerPooling, round_half_away

SMALLEST_SIDE = 0.1


@register("PSROIPooling")
class PSROIPooling(CornerPooling):
    """The mean in each of G by G bins, where G is `group_size`. One outside the image gives 0.

    Bin (i, j) of the top's channel d reads only channel (d · G + i) · G + j. Its sum comes from
    four cells of a table of running sums, which is in float64 since those cells nearly cancel.
    """

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.psroi_pooling_param
        self.bins, self.scale = (p.group_size, p.group_size), p.spatial_scale
        self.outputs: int = p.output_dim
        self.planes: int = p.group_size**2
        if min(p.group_size, p.output_dim) < 1 or not self.scale > 0:
            raise NetError("group_size, output_dim and spatial_scale must be above 0")

    def top_channels(self, shape: Shape) -> int:
        if shape[1] != (needed := self.outputs * self.planes):
            raise NetError(f"input {shape} must have output_dim · group_size² = {needed} channels")
        return self.outputs

    def table_shape(self, shape: Shape) -> Shape:
        return shape[0], self.planes, shape[2] + 1, shape[3] + 1, self.outputs

    def table(self, x: Array) -> Array:
        sums = self.xp.zeros(self.table_shape(x.shape), np.float64)
        maps = x.reshape(len(x), self.outputs, self.planes, *x.shape[2:])
        sums[:, :, 1:, 1:] = maps.transpose(0, 2, 3, 4, 1)
        return sums.cumsum(2).cumsum(3)

    def table_grad(self, d_table: Array) -> Array:
        maps = d_table[:, :, :0:-1, :0:-1].cumsum(2).cumsum(3)[:, :, ::-1, ::-1]
        return maps.transpose(0, 4, 1, 2, 3).reshape(len(maps), -1, *maps.shape[2:4])

    def taps(self, first: Array, last: Array, bins: int, size: int) -> tuple[Array, Array]:
        start, stop = round_half_away(first) * self.scale, (round_half_away(last) + 1) * self.scale
        step = np.maximum(stop - start, SMALLEST_SIDE) / bins
        marks = np.arange(bins + 1, dtype=np.float32) * step + start
        edges = np.stack([np.floor(marks[:, :-1]), np.ceil(marks[:, 1:])]).clip(0, size).astype(int)
        lengths = edges[1] - edges[0]
        share = (lengths > 0) / np.maximum(lengths, 1)
        return edges, np.stack([-share, share])
