"""Pooling."""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.backends.window import Window
from pycaffe_lite.core.blob import Blob, Blobs
from pycaffe_lite.core.layer import ONE_OR_TWO, Layer, register
from pycaffe_lite.errors import NetError
from pycaffe_lite.layers.geometry import per_axis
from pycaffe_lite.schema import messages as pb


@register("Pooling")
class Pooling(Layer):
    """The maximum or the mean of each window of (N, C, H, W). Output sizes round up by default.

    MAX may have a second top, which gets each maximum's position h·W + w.
    """

    num_tops = ONE_OR_TWO

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.pooling_param
        self.method = pb.enum_name(p, "pool")
        self.rounds_up = pb.enum_name(p, "round_mode") == "CEIL"
        self.is_global = p.global_pooling
        if self.method == "STOCHASTIC":
            raise NetError("STOCHASTIC pooling is not available yet")
        if len(top) > 1 and self.method != "MAX":
            raise NetError("only MAX pooling has a second top")
        stride, pad = per_axis(p, "stride", 2, default=1), per_axis(p, "pad", 2, default=0)
        if self.is_global:
            has_kernel = any(map(p.HasField, ("kernel_size", "kernel_h", "kernel_w")))
            if has_kernel or stride != (1, 1) or pad != (0, 0):
                raise NetError("global_pooling takes no kernel size, stride or pad")
        kernel = (1, 1) if self.is_global else per_axis(p, "kernel_size", 2)
        if pad[0] >= kernel[0] or pad[1] >= kernel[1]:
            raise NetError(f"pad {pad} must be smaller than the kernel {kernel}")
        self.window = Window(kernel, stride, pad, dilation=(1, 1))
        self.argmax = Blob(dtype=np.int32)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape = bottom[0].shape
        if len(shape) != 4:
            raise NetError(f"input {shape} must have four axes")
        if self.is_global:
            self.window = self.window._replace(kernel=shape[2:])
        out_size = self.out_size(shape[2:])
        for blob in (*top, self.argmax):
            blob.reshape(*shape[:2], *out_size)

    def out_size(self, size: Shape) -> Shape:
        return self._count_windows(size, 0), self._count_windows(size, 1)

    def _count_windows(self, size: Shape, axis: int) -> int:
        win = self.window
        n, k, s, p = size[axis], win.kernel[axis], win.stride[axis], win.pad[axis]
        steps = (n + 2 * p - k + (s - 1 if self.rounds_up else 0)) // s
        if any(win.pad) and steps * s >= n + p:
            steps -= 1
        if steps < 0 or n == 0:
            raise NetError(f"a window of {win.kernel} does not fit input {size} with pad {win.pad}")
        if steps * s >= n + p:
            raise NetError(
                f"with kernel {win.kernel} and stride {win.stride}, the last window lies wholly "
                f"outside input {size}; `round_mode: FLOOR` leaves it out"
            )
        return steps + 1

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x, y = bottom[0].values.read_any(), top[0].values.write_any()
        if self.method == "AVE":
            self.ops.average_pool(x, y, self.window)
            return
        argmax = self.argmax.values.write_any()
        self.ops.max_pool(x, y, argmax, self.window)
        if len(top) > 1:
            top[1].values.write()[...] = argmax

    def backward(self, top: Blobs, propagate_down: Sequence[bool], bottom: Blobs) -> None:
        dy, dx = top[0].grads.read_any(), bottom[0].grads.write_any()
        if self.method == "AVE":
            self.ops.average_pool_grad(dy, dx, self.window)
        else:
            self.ops.max_pool_grad(dy, self.argmax.values.read_any(), dx, self.window)
