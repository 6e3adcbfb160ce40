"""Layers that bring data into a net from no file."""

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import TypeVar
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike

from pycaffe_lite.core import ONE_OR_MORE, Array, Blob, Blobs, Layer, NetError, Role, register
from pycaffe_lite.core.fillers import fill
from pycaffe_lite.core.ranks import feeding
from pycaffe_lite.data.transform import Transform
from pycaffe_lite.schema import messages as pb

Setting = TypeVar("Setting")


class Source(Layer):
    """A layer with no bottoms. It shapes its tops in `setup`, and in `forward` if they change."""

    num_bottoms: int | range = 0
    num_tops: int | range = ONE_OR_MORE
    roles, needs_host = Role.SOURCE, True

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        pass


@register("Input")
class Input(Source):
    """Blobs that the caller fills, and may reshape."""

    roles = Role.SOURCE | Role.INPUT

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        if shapes := self.spec.input_param.shape:
            for blob, shape in zip(top, _for_each(top, shapes, "shapes"), strict=True):
                blob.reshape(*shape.dim)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        pass


@register("DummyData")
class DummyData(Source):
    """Tops from fillers: zeros by default. Random ones are drawn anew at each forward.

    Constant ones are filled once, so that Python can set them, unless a layer overwrites them.
    """

    @property
    def roles(self) -> Role:  # type: ignore[override]
        varies = any(x.type != "constant" for x in self.spec.dummy_data_param.data_filler)
        return Role.SOURCE if varies else Role.SOURCE | Role.CONSTANT

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.dummy_data_param
        self.fillers = _for_each(top, p.data_filler or [pb.FillerParameter()], "fillers")
        for blob, shape, filler in zip(top, self._shapes(top), self.fillers, strict=True):
            blob.reshape(*shape)
            fill(Blob(), filler)  # This checks the filler, without drawing random numbers.
            if filler.type == "constant" and filler.value:  # Zeros take no memory until read.
                self.unfilled.append((blob, filler))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        for index, (blob, filler) in enumerate(zip(top, self.fillers, strict=True)):
            if filler.type != "constant" or index in self.overwritten_tops:
                fill(blob, filler)

    def _shapes(self, top: Blobs) -> list[Sequence[int]]:
        p = self.spec.dummy_data_param
        old = {axis: getattr(p, axis) for axis in ("num", "channels", "height", "width")}
        if not any(old.values()):
            return [shape.dim for shape in _for_each(top, p.shape, "shapes")]
        if p.shape:
            raise NetError("give either shape, or num, channels, height and width, not both")
        sizes = [_for_each(top, values, f"values of {axis}") for axis, values in old.items()]
        return list(zip(*sizes, strict=True))


@register("MemoryData")
class MemoryData(Source):
    """Batches (N, C, H, W) and their labels from arrays, in order, wrapping at their end.

    The items may also be given flat, as (N, C·H·W).
    """

    num_tops = 2
    roles = Role.SOURCE | Role.TAKES_ARRAYS

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.memory_data_param
        self.batch_shape = (p.batch_size, p.channels, p.height, p.width)
        if 0 in self.batch_shape:
            raise NetError("memory_data_param needs a batch_size, channels, height and width")
        Transform(self.spec.transform_param, self.phase).reseed()  # Caffe draws a seed too.
        self.arrays: list[Array] = []
        self.position, self.ranks = 0, feeding()
        top[0].reshape(*self.batch_shape)
        top[1].reshape(p.batch_size)

    def set_arrays(self, data: ArrayLike, labels: ArrayLike) -> None:
        """Starts on new arrays. They are not copied, so later changes to them are seen."""
        data, labels = np.asarray(data), np.asarray(labels)
        item = self.batch_shape[1:]
        if data.dtype.kind not in "biuf" or labels.dtype.kind not in "biuf":
            raise NetError(f"{self}: the arrays hold {data.dtype} and {labels.dtype}, not numbers")
        if data.shape[1:] not in (item, (prod(item),)):
            raise NetError(
                f"{self}: the data has shape {data.shape}, not N items of {item} or of {prod(item)}"
            )
        if labels.shape[:1] != data.shape[:1] or labels.size != len(data):
            raise NetError(f"{self}: {len(data)} items have labels of shape {labels.shape}")
        if not len(data):
            raise NetError(f"{self}: the arrays are empty")
        if self.ranks.count > 1 and not self.ranks.agree([_checksum(data), _checksum(labels)]):
            raise NetError(
                f"{self}: the ranks have different arrays; give them all the same ones, "
                "since each takes its own rows"
            )
        if self.arrays:  # The first arrays keep the position that a snapshot may have restored.
            self.position = 0
        self.arrays = [data, labels]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        if not self.arrays:
            raise NetError("it has no data yet; call set_input_arrays first")
        batch_size, length = self.batch_shape[0], len(self.arrays[0])
        start = self.position % length
        end = start + batch_size * self.ranks.count
        own = (start + self.ranks.rank, end, self.ranks.count)
        rows = slice(*own) if end <= length else np.arange(*own) % length
        top[0].reshape(*self.batch_shape)
        top[1].reshape(batch_size, 1, 1, 1)  # As in Caffe, it has four axes from now on.
        for blob, array in zip(top, self.arrays, strict=True):
            blob.values.assign(array[rows])
        self.position = end % length

    def save_progress(self) -> pb.LayerProgress:
        return pb.LayerProgress(position=self.position)

    def restore_progress(self, progress: pb.LayerProgress) -> None:
        self.position = progress.position


def _checksum(array: Array) -> int:
    """Row by row, so that a strided array is not copied whole."""
    return reduce(lambda total, row: crc32(row.tobytes(), total), array, 0)


def _for_each(top: Blobs, settings: Sequence[Setting], what: str) -> list[Setting]:
    """A setting is given once for all the tops, or once for each."""
    if len(settings) not in (1, len(top)):
        raise NetError(f"there are {len(settings)} {what} for {len(top)} tops")
    return list(settings) * (len(top) // len(settings))
