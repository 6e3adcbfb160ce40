"""Convolution and pooling with square windows that also span frames."""

from typing import Any

from pycaffe_lite.backends.window import Window
from pycaffe_lite.core import Blob, Blobs, NetError, Role, Shape, register
from pycaffe_lite.layer_types.convolution import Convolution
from pycaffe_lite.layer_types.geometry import per_axis
from pycaffe_lite.layer_types.volume_pooling import VolumePooling
from pycaffe_lite.schema import messages as pb


def _kernel_and_stride(p: Any) -> tuple[Shape, Shape]:
    kernel = per_axis(p, "kernel_depth", 1) + per_axis(p, "kernel_size", 2)
    return kernel, per_axis(p, "temporal_stride", 1, default=1) + per_axis(p, "stride", 2, 1)


@register("Convolution3D")
class Convolution3D(Convolution):
    """W is (num_output, C, kernel_depth, kernel_size, kernel_size), and b (1, 1, 1, 1, num_output).

    As in the fork, every filter sees all channels, whatever `group` says.
    """

    settings_field, roles = "convolution3d_param", Role.LINEAR

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.settings.ClearField("group")
        super().setup(bottom, top)

    def read_window(self, axes: int) -> Window:
        if axes != 3:
            raise NetError(f"its input must have 5 axes, not {axes + 2}")
        p = self.settings
        return Window(*_kernel_and_stride(p), (p.temporal_pad, p.pad, p.pad), (1, 1, 1))

    def bias_shape(self) -> Shape:
        return 1, 1, 1, 1, self.filters

    def is_weight(self, param: Blob) -> bool:
        return param.values is self.weight.values

    def unit_shape(self, param: Blob) -> Shape:
        return super().unit_shape(param) if self.is_weight(param) else (1, 1, self.filters, 1)


@register("Pooling3D")
class Pooling3D(VolumePooling):
    """Only AVE takes a pad, and only around each frame."""

    settings_field = "pooling3d_param"

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.pooling3d_param
        self.method = pb.enum_name(p, "pool")
        if p.pad and self.method != "AVE":
            raise NetError("only AVE pooling takes a pad")
        self.set_window(*_kernel_and_stride(p), (0, p.pad, p.pad))

    def out_size(self, size: Shape) -> Shape:
        """Unlike Caffe, the fork does not drop a last window that starts in the padding."""
        out_size, win = super().out_size(size), self.window
        for n, m, k, s, p in zip(size, out_size, win.kernel, win.stride, win.pad, strict=True):
            if (m - 1) * s + k < n + 2 * p:
                raise NetError(f"with pad {win.pad}, the last window lies outside input {size}")
        return out_size
