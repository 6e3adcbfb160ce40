"""Pooling over any number of axes, as clips need it."""

from math import prod
from typing import NamedTuple

import numpy as np

from pycaffe_lite.backends.window import Window
from pycaffe_lite.core import Blob, Blobs, NetError, Shape
from pycaffe_lite.layer_types.pooling import PoolingBase


class _Stage(NamedTuple):
    """Pools along one axis, which is the third in the four-axis views `source` and `target`."""

    window: Window
    source: Shape
    target: Shape
    argmax: Blob


class VolumePooling(PoolingBase):
    """The maximum or the mean of each window of (N, C, space...). Output sizes round up.

    Both can be taken one axis at a time, so the kernels for planes serve. Going from the last axis
    to the first finds the first maximum in row order. A subclass's `setup` calls `set_window`.
    """

    def set_window(self, kernel: Shape, stride: Shape, pad: Shape) -> None:
        if self.method == "STOCHASTIC":
            raise NetError("it pools by MAX or AVE only")
        super().set_window(kernel, stride, pad)
        self._between = [Blob() for _ in kernel[1:]]
        self._argmaxes = [Blob(dtype=np.int32) for _ in kernel]

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape, axes = bottom[0].shape, len(self.window.kernel)
        if len(shape) != 2 + axes:
            raise NetError(f"input {shape} must have {2 + axes} axes")
        size = shape[2:]
        if self.is_global:
            self.window = self.window._replace(kernel=size)
        out_size, self._stages = self.out_size(size), []
        for axis, result in zip(reversed(range(axes)), [*self._between, top[0]], strict=True):
            result.reshape(*shape[:2], *size[:axis], *out_size[axis:])
            planes, width = (shape[0], shape[1] * prod(size[:axis])), prod(out_size[axis + 1 :])
            source, target = ((*planes, n[axis], width) for n in (size, out_size))
            kernel, stride, pad, _ = (each[axis] for each in self.window)
            window = Window((kernel, 1), (stride, 1), (pad, 0), (1, 1))
            self._argmaxes[axis].reshape(*target)
            self._stages.append(_Stage(window, source, target, self._argmaxes[axis]))

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        for stage, before, after in self._steps(bottom, top):
            x, y = before.values.read(*stage.source), after.values.write(*stage.target)
            if self.method == "AVE":
                self.ops.average_pool(x, y, stage.window)
            else:
                self.ops.max_pool(x, y, stage.argmax.values.write_any(), stage.window)

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        for stage, before, after in reversed(self._steps(bottom, top)):
            dy, dx = after.grads.read(*stage.target), before.grads.write(*stage.source)
            if self.method == "AVE":
                self.ops.average_pool_grad(dy, dx, stage.window)
            else:
                self.ops.max_pool_grad(dy, stage.argmax.values.read_any(), dx, stage.window)

    def _steps(self, bottom: Blobs, top: Blobs) -> list[tuple[_Stage, Blob, Blob]]:
        inputs, results = [bottom[0], *self._between], [*self._between, top[0]]
        return list(zip(self._stages, inputs, results, strict=True))
