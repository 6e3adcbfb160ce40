"""Convolution and pooling over any number of axes: chuckcho/video-caffe."""

from operator import gt
from typing import Any

from pycaffe_lite.backends.window import Window
from pycaffe_lite.core import Blobs, NetError, Shape, register
from pycaffe_lite.layer_types.convolution import Convolution
from pycaffe_lite.layer_types.volume_pooling import VolumePooling
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.upgrade import reserve_fields

_SHAPES = ("kernel_shape", "stride_shape", "pad_shape")


def _read_shape(p: Any, field: str, axes: int, default: int | None = None) -> Shape:
    if default is not None and not p.HasField(field):
        return (default,) * axes
    sizes, least = tuple(getattr(p, field).dim), 0 if default == 0 else 1
    if not sizes:
        raise NetError(f"{field} is missing")
    if len(sizes) != axes:
        raise NetError(f"{field} has {len(sizes)} values for {axes} spatial axes")
    if not all(least <= n < 2**31 for n in sizes):
        raise NetError(f"{field} must be from {least} to {2**31 - 1}, not {sizes}")
    return sizes


def _stride_and_pad(p: Any, axes: int) -> tuple[Shape, Shape]:
    """As in the fork, Caffe's own `stride`, `pad` and `dilation` have no effect."""
    return _read_shape(p, "stride_shape", axes, 1), _read_shape(p, "pad_shape", axes, 0)


@register("NdConvolution")
class NdConvolution(Convolution):
    """A Convolution whose window is given by `kernel_shape`, `stride_shape` and `pad_shape`."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        if self.settings.axis != 1:
            raise NetError("its channels must be on axis 1")
        super().setup(bottom, top)

    def read_window(self, axes: int) -> Window:
        p = self.settings
        return Window(_read_shape(p, "kernel_shape", axes), *_stride_and_pad(p, axes), (1,) * axes)


@register("NdPooling")
class NdPooling(VolumePooling):
    """A Pooling whose window is given as NdConvolution's is."""

    settings_field = "pooling_param"

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p, axes = self.spec.pooling_param, len(bottom[0].shape) - 2
        if axes < 1:
            raise NetError(f"input {bottom[0].shape} has no axis after its channels")
        self.method, self.is_global = pb.enum_name(p, "pool"), p.global_pooling
        stride, pad = _stride_and_pad(p, axes)
        if self.is_global and any(pad):
            raise NetError("global_pooling takes no pad")
        kernel = (1,) * axes if self.is_global else _read_shape(p, "kernel_shape", axes)
        self.set_window(kernel, stride, pad)

    def out_size(self, size: Shape) -> Shape:
        out_size, win = super().out_size(size), self.window
        if self.method == "AVE" and any(map(gt, win.overhang(size, out_size), win.pad)):
            raise NetError(
                f"the last window reaches past input {size} with pad {win.pad}, "
                "and the fork leaves the mean of such a window to cuDNN, which does not define it"
            )
        return out_size


reserve_fields("convolution_param", _SHAPES, "NdConvolution")
reserve_fields("pooling_param", _SHAPES, "NdPooling")
