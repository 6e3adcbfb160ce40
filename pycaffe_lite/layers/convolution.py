"""Convolution."""

from collections.abc import Sequence
from math import prod

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.backends.window import Window
from pycaffe_lite.core.blob import Blobs
from pycaffe_lite.core.layer import ONE_OR_MORE, Layer, register
from pycaffe_lite.core.storage import Buffer
from pycaffe_lite.errors import NetError
from pycaffe_lite.layers.geometry import per_axis


@register("Convolution")
class Convolution(Layer):
    """Slides W (num_output, channels / group, kernel...) over the axes after `axis`, and adds b.

    Each bottom gives one top, through the same weights.
    """

    num_bottoms = num_tops = ONE_OR_MORE

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.convolution_param
        if len(bottom) != len(top):
            raise NetError(f"it needs one top for each bottom, not {len(top)} for {len(bottom)}")
        self.axis = bottom[0].canonical_axis(p.axis)
        self.channels, *size = bottom[0].shape[self.axis :]
        self.filters, self.groups = p.num_output, p.group
        if not self.filters:
            raise NetError("convolution_param needs a num_output")
        if not self.channels:
            raise NetError(f"input {bottom[0].shape} has no channels")
        if not self.groups or self.channels % self.groups or self.filters % self.groups:
            raise NetError(
                f"group {self.groups} must divide both the {self.channels} input channels "
                f"and num_output {self.filters}"
            )
        self.window = Window(
            kernel=per_axis(p, "kernel_size", len(size)),
            stride=per_axis(p, "stride", len(size), default=1),
            pad=per_axis(p, "pad", len(size), default=0),
            dilation=per_axis(p, "dilation", len(size), default=1),
        )
        shape = (self.filters, self.channels // self.groups, *self.window.kernel)
        self.weight = self.add_param(shape, p.weight_filler)
        self.bias = self.add_param((self.filters,), p.bias_filler) if p.bias_term else None

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape, axes = bottom[0].shape, self.axis + 1 + len(self.window.kernel)
        if len(shape) != axes or shape[self.axis] != self.channels:
            raise NetError(
                f"input {shape} must have {axes} axes, with {self.channels} channels "
                f"on axis {self.axis}"
            )
        out_size = self.out_size(shape[self.axis + 1 :])
        for x, y in zip(bottom, top, strict=True):
            if x.shape != shape:
                raise NetError(f"its bottoms differ in shape: {shape} and {x.shape}")
            y.reshape(*shape[: self.axis], self.filters, *out_size)

    def out_size(self, size: Shape) -> Shape:
        win = self.window
        # Caffe rounds toward zero, so a window that overhangs by less than a stride still counts.
        steps = zip(size, win.pad, win.extent, win.stride, strict=True)
        out_size = tuple(int((n + 2 * p - e) / s) + 1 for n, p, e, s in steps)
        if min(out_size, default=1) < 1:
            raise NetError(f"a window of {win.extent} does not fit input {size} with pad {win.pad}")
        return out_size

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        w, b = self.weight.values.read(), self.bias.values.read() if self.bias else None
        for source, target in zip(bottom, top, strict=True):
            x, y = self._read(source.values), self._write(target.values)
            self.ops.convolve(x, w, b, y, self.window, self.groups)

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        for target, propagate, source in zip(top, propagate_down, bottom, strict=True):
            dy = self._read(target.grads)
            if self.bias is not None and self.bias.needs_grad:
                self.bias.grads.update()[...] += self.ops.channel_sums(dy)
            if self.weight.needs_grad:
                x, dw = self._read(source.values), self.weight.grads.update()
                self.ops.convolve_weight_grad(x, dy, dw, self.window, self.groups)
            if propagate:
                w, dx = self.weight.values.read(), self._write(source.grads)
                self.ops.convolve_input_grad(dy, w, dx, self.window, self.groups)

    def _read(self, buffer: Buffer) -> Array:
        return buffer.read_any() if self.axis == 1 else buffer.read(*self._as_batch(buffer.shape))

    def _write(self, buffer: Buffer) -> Array:
        return buffer.write_any() if self.axis == 1 else buffer.write(*self._as_batch(buffer.shape))

    def _as_batch(self, shape: Shape) -> Shape:
        return prod(shape[: self.axis]), *shape[self.axis :]
