"""Convolution, its transpose, and the laying out of its windows."""

from collections.abc import Sequence
from math import prod
from typing import Any

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.backends.operations import Affine, Convolve, Operation
from pycaffe_lite.backends.window import Summing, Window
from pycaffe_lite.core import ONE_OR_MORE, Blob, Blobs, Layer, NetError, Role, register
from pycaffe_lite.core.blob import doubles
from pycaffe_lite.core.storage import Buffer
from pycaffe_lite.layer_types.geometry import per_axis
from pycaffe_lite.schema import messages as pb


class Sliding(Layer):
    """Slides `convolution_param`'s window over the axes after `axis`, which holds the channels."""

    settings_field = "convolution_param"
    window: Window

    @property
    def settings(self) -> Any:
        return getattr(self.spec, self.settings_field)

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.axis = bottom[0].canonical_axis(self.spec.convolution_param.axis)
        self.channels, *size = bottom[0].shape[self.axis :]
        if not self.channels:
            raise NetError(f"input {bottom[0].shape} has no channels")
        self.window = self.read_window(len(size))

    def read_window(self, axes: int) -> Window:
        return Window(
            kernel=per_axis(self.settings, "kernel_size", axes),
            stride=per_axis(self.settings, "stride", axes, default=1),
            pad=per_axis(self.settings, "pad", axes, default=0),
            dilation=per_axis(self.settings, "dilation", axes, default=1),
        )

    def out_size(self, size: Shape) -> Shape:
        win = self.window
        # Caffe rounds toward zero, so a window that overhangs by less than a stride still counts.
        steps = zip(size, win.pad, win.extent, win.stride, strict=True)
        out_size = tuple(int((n + 2 * p - e) / s) + 1 for n, p, e, s in steps)
        if min(out_size, default=1) < 1:
            raise NetError(f"a window of {win.extent} does not fit input {size} with pad {win.pad}")
        return out_size

    def _out_shape(self, shape: Shape, out_channels: int) -> Shape:
        if len(shape) != (axes := self.axis + 1 + len(self.window.kernel)):
            raise NetError(f"input {shape} must have {axes} axes")
        return *shape[: self.axis], out_channels, *self.out_size(shape[self.axis + 1 :])

    def _read(self, buffer: Buffer) -> Array:
        return buffer.read_any() if self.axis == 1 else buffer.read(*self._as_batch(buffer.shape))

    def _write(self, buffer: Buffer) -> Array:
        return buffer.write_any() if self.axis == 1 else buffer.write(*self._as_batch(buffer.shape))

    def _as_batch(self, shape: Shape) -> Shape:
        return prod(shape[: self.axis]), *shape[self.axis :]


class ConvolutionBase(Sliding):
    """Each bottom gives one top, through the same weights. Subclasses give the three products."""

    num_bottoms = num_tops = ONE_OR_MORE
    roles = Role.LINEAR

    @property
    def summing(self) -> Summing:
        """Gradients in TEST are there to be looked at, as when a receptive field is measured."""
        if self.phase == pb.TEST:
            return Summing.DIRECT
        return Summing.SPARSE if self.gets_sparse_gradient else Summing.ANY

    def weight_shape(self) -> Shape:
        raise NotImplementedError

    def bias_shape(self) -> Shape:
        return (self.filters,)

    def apply(self, x: Array, w: Array, b: Array | None, y: Array) -> None:
        raise NotImplementedError

    def add_weight_grad(self, x: Array, dy: Array, dw: Array) -> None:
        raise NotImplementedError

    def input_grad(self, dy: Array, w: Array, dx: Array) -> None:
        raise NotImplementedError

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.settings
        if len(bottom) != len(top):
            raise NetError(f"it needs one top for each bottom, not {len(top)} for {len(bottom)}")
        self.filters, self.groups = int(p.num_output), p.group
        if not self.filters:
            raise NetError(f"{self.settings_field} needs a num_output")
        super().setup(bottom, top)
        if not self.groups or self.channels % self.groups or self.filters % self.groups:
            raise NetError(
                f"group {self.groups} must divide both the {self.channels} input channels "
                f"and num_output {self.filters}"
            )
        self.weight = self.add_param(self.weight_shape(), p.weight_filler)
        self.bias = self.add_param(self.bias_shape(), p.bias_filler) if p.bias_term else None

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape = bottom[0].shape
        out_shape = self._out_shape(shape, self.filters)
        if shape[self.axis] != self.channels:
            raise NetError(f"input {shape} must have {self.channels} channels on axis {self.axis}")
        for x, y in zip(bottom, top, strict=True):
            if x.shape != shape:
                raise NetError(f"its bottoms differ in shape: {shape} and {x.shape}")
            y.reshape(*out_shape)

    def weight_uses(self, param: Blob, bottom: Blobs, top: Blobs) -> int:
        return sum(y.count for y in top) // self.filters

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        w, b = self.weight.values.read(), self.bias.values.read(-1) if self.bias else None
        for source, target in zip(bottom, top, strict=True):
            self.apply(self._read(source.values), w, b, self._write(target.values))

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        for target, propagate, source in zip(top, propagate_down, bottom, strict=True):
            dy = self._read(target.grads)
            self.add_channel_sums(self.bias, dy)
            if self.weight.needs_grad:
                self.add_weight_grad(self._read(source.values), dy, self.weight.grads.update())
            if propagate:
                self.input_grad(dy, self.weight.values.read(), self._write(source.grads))


@register("Convolution")
class Convolution(ConvolutionBase):
    """Slides W (num_output, channels / group, kernel...) over x, and adds b."""

    roles = Role.LINEAR | Role.MIXES_CHANNELS
    uses_only_ops = True

    def weight_shape(self) -> Shape:
        return self.filters, self.channels // self.groups, *self.window.kernel

    def operations(self) -> Sequence[Operation]:
        if self.axis != 1 or len(self.spec.bottom) > 1:
            return ()
        product = Convolve(self.weight.values, self.window, self.groups)
        return [product, Affine(shift=doubles(self.bias).ravel() if self.bias else 0)]

    def apply(self, x: Array, w: Array, b: Array | None, y: Array) -> None:
        self.ops.convolve(x, w, b, y, self.window, self.groups)

    def add_weight_grad(self, x: Array, dy: Array, dw: Array) -> None:
        self.ops.convolve_weight_grad(x, dy, dw, self.window, self.groups, self.summing)

    def input_grad(self, dy: Array, w: Array, dx: Array) -> None:
        self.ops.convolve_input_grad(dy, w, dx, self.window, self.groups, self.summing)


@register("Deconvolution")
class Deconvolution(ConvolutionBase):
    """The transpose of convolving y with W (channels, num_output / group, kernel...), plus b."""

    uses_only_ops = True

    def weight_shape(self) -> Shape:
        return self.channels, self.filters // self.groups, *self.window.kernel

    def unit_shape(self, param: Blob) -> Shape:
        if param.shape != self.weight.shape:
            return super().unit_shape(param)
        return self.groups, self.channels // self.groups, param.shape[1], prod(param.shape[2:])

    def weight_uses(self, param: Blob, bottom: Blobs, top: Blobs) -> int:
        return sum(x.count for x in bottom) // self.channels

    def out_size(self, size: Shape) -> Shape:
        win = self.window
        steps = zip(size, win.pad, win.extent, win.stride, strict=True)
        out_size = tuple(s * (n - 1) + e - 2 * p for n, p, e, s in steps)
        if min(size + out_size, default=1) < 1:
            raise NetError(f"input {size} with pad {win.pad} leaves no output")
        return out_size

    def apply(self, x: Array, w: Array, b: Array | None, y: Array) -> None:
        self.ops.convolve_input_grad(x, w, y, self.window, self.groups, Summing.DIRECT)
        if b is not None:
            self.ops.channel_affine(y, y, shift=b)

    def add_weight_grad(self, x: Array, dy: Array, dw: Array) -> None:
        self.ops.convolve_weight_grad(dy, x, dw, self.window, self.groups)

    def input_grad(self, dy: Array, w: Array, dx: Array) -> None:
        self.ops.convolve(dy, w, None, dx, self.window, self.groups)


@register("Im2col")
class Im2col(Sliding):
    """Lays the values of each window along the channel axis, channel by channel."""

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        self.channels = bottom[0].around(self.axis)[1]
        top[0].reshape(*self._out_shape(bottom[0].shape, self.channels * prod(self.window.kernel)))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.ops.im2col(self._read(bottom[0].values), self._write(top[0].values), self.window)

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        self.ops.im2col_grad(self._read(top[0].grads), self._write(bottom[0].grads), self.window)
