"""Undoing a MAX Pooling."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from pycaffe_lite.core import Array, Blob, Blobs, NetError, fields_given, register
from pycaffe_lite.layer_types.labels import indices
from pycaffe_lite.layer_types.resizing import Resizing, whole_scales
from pycaffe_lite.schema import messages as pb


def _evidence(spec: pb.LayerParameter) -> str:
    if len(spec.bottom) == 2:
        return "two bottoms"
    return fields_given(spec.upsample_param, "pad_out_h", "pad_out_w", "upsample_h", "upsample_w")


@register("Upsample", evidence=_evidence)
class Upsample(Resizing):
    """Puts each value where a maximum was, among zeros. Of several for one place, the last stays.

    The second bottom is the mask: a MAX Pooling's second top.
    """

    num_bottoms = 2
    needs_host = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.upsample_param
        self.scales, self.trims = whole_scales(p, default=2), (int(p.pad_out_h), int(p.pad_out_w))
        self.size = [p.upsample_h, p.upsample_w]
        if any(self.size) != all(self.size):
            raise NetError("give both upsample_h and upsample_w, or neither")
        self._places, self._writers = Blob(dtype=np.intp), Blob(dtype=np.intp)
        """Where each value goes in the flattened top; and which stays in each place, or -1."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        if bottom[1].shape != bottom[0].shape:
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
        self._find_writers(bottom)
        x, y = bottom[0].values.read(-1), top[0].values.write(-1)
        writers = self._writers.values.read(-1)
        y[...] = self.xp.where(writers < 0, 0, x[writers])

    def input_grad(self, dy: Array, bottom: Blobs) -> None:
        dx = bottom[0].grads.write(-1)
        places, writers = self._places.values.read(-1), self._writers.values.read(-1)
        dx[...] = dy.reshape(-1)[places] * (writers[places] == self.xp.arange(dx.size))

    def _find_writers(self, bottom: Blobs) -> None:
        xp, mask = self.xp, bottom[1].values.read(self._planes, prod(bottom[1].shape[2:]))
        places, writers = self._places.values.write(*mask.shape), self._writers.values.write(-1)
        places[...] = indices(xp, mask, self._area, "mask position", "places in the output")
        places += self._area * xp.arange(self._planes)[:, None]
        writers.fill(-1)
        # In a plain assignment, a GPU would keep any one of several values for a place.
        xp.maximum.at(writers, places.reshape(-1), xp.arange(places.size))
