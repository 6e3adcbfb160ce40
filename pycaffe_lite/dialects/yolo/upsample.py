"""Enlarging by repetition."""

from collections.abc import Sequence
from typing import Any

from pycaffe_lite.core import Array, Blobs, fields_given, register
from pycaffe_lite.layer_types.resizing import Resizing, whole_scales
from pycaffe_lite.schema import messages as pb


def _evidence(spec: pb.LayerParameter) -> str:
    """Ports of YOLO differ on the default scale, so one bottom alone does not show this layer."""
    scale = fields_given(spec.upsample_param, "scale", "scale_h", "scale_w")
    return f"one bottom and {scale}" if scale and len(spec.bottom) == 1 else ""


@register("Upsample", evidence=_evidence)
class Upsample(Resizing):
    """Repeats each pixel `scale` times on both axes."""

    num_bottoms = 1

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.scales = whole_scales(self.spec.upsample_param, default=1)

    def out_size(self, *sizes: Sequence[Any]) -> list[Any]:
        return [n * scale for n, scale in zip(sizes[0], self.scales, strict=True)]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x = bottom[0].values.read()
        self._blocks(top[0].values.write(), x)[...] = x[:, :, :, None, :, None]

    def input_grad(self, dy: Array, bottom: Blobs) -> None:
        dx = bottom[0].grads.write()
        dx[...] = self._blocks(dy, dx).sum((3, 5))

    def _blocks(self, y: Array, x: Array) -> Array:
        return y.reshape(*x.shape[:3], self.scales[0], x.shape[3], self.scales[1])
