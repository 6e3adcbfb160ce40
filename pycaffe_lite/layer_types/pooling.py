"""Pooling."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import prod

import numpy as np

from pycaffe_lite.backends.operations import Operation, Pool
from pycaffe_lite.backends.window import Window
from pycaffe_lite.core import ONE_OR_TWO, Array, Blob, Blobs, Layer, Role, Shape, register
from pycaffe_lite.core.random import STREAM
from pycaffe_lite.errors import NetError, locating
from pycaffe_lite.layer_types.geometry import per_axis
from pycaffe_lite.schema import messages as pb


class PoolingBase(Layer):
    """The geometry of windows over the axes after the channels."""

    window: Window
    method: str
    rounds_up, is_global = True, False
    remedy = ""
    """What to add to the message on a window that lies outside the input."""

    def set_window(self, kernel: Shape, stride: Shape, pad: Shape) -> None:
        if any(p >= k for p, k in zip(pad, kernel, strict=True)):
            raise NetError(f"pad {pad} must be smaller than the kernel {kernel}")
        self.window = Window(kernel, stride, pad, dilation=(1,) * len(kernel))
        self.roles = Role.PER_CHANNEL
        if self.is_global:
            self.roles |= Role.POOLS_GLOBALLY
        elif self.method == "AVE" and any(pad):
            self.roles |= Role.AVERAGES_PADDING

    def out_size(self, size: Shape) -> Shape:
        return tuple(self._count_windows(size, axis) for axis in range(len(size)))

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
                f"outside input {size}{self.remedy}"
            )
        return steps + 1


@register("Pooling")
class Pooling(PoolingBase):
    """The maximum or the mean of each window of (N, C, H, W). Output sizes round up by default.

    MAX may have a second top, which gets each maximum's position h·W + w.
    STOCHASTIC picks a value with a chance in proportion to it; in TEST, it gives Σx² / Σx.
    """

    num_tops = ONE_OR_TWO
    remedy = "; `round_mode: FLOOR` leaves it out"

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        p = self.spec.pooling_param
        self.method = pb.enum_name(p, "pool")
        self.needs_host = self.method == "STOCHASTIC" and self.phase == pb.TRAIN
        self.rounds_up = pb.enum_name(p, "round_mode") == "CEIL"
        self.is_global = p.global_pooling
        if len(top) > 1 and self.method != "MAX":
            raise NetError("only MAX pooling has a second top")
        stride, pad = per_axis(p, "stride", 2, default=1), per_axis(p, "pad", 2, default=0)
        if self.is_global:
            has_kernel = any(map(p.HasField, ("kernel_size", "kernel_h", "kernel_w")))
            if has_kernel or stride != (1, 1) or pad != (0, 0):
                raise NetError("global_pooling takes no kernel size, stride or pad")
        kernel = (1, 1) if self.is_global else per_axis(p, "kernel_size", 2)
        self.set_window(kernel, stride, pad)
        if self.method == "STOCHASTIC" and any(pad):
            raise NetError("STOCHASTIC pooling takes no pad")
        self.argmax = Blob(dtype=np.int32)
        if self.method == "MAX" and min(stride) > 1:
            self.roles = self.roles | Role.PICKS_FEW
        if len(top) > 1:
            self.roles = self.roles & ~Role.PER_CHANNEL | Role.SHOWS_ROUNDING

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape = bottom[0].shape
        if len(shape) != 4:
            raise NetError(f"input {shape} must have four axes")
        if self.is_global:
            self.window = self.window._replace(kernel=shape[2:])
        out_size = self.out_size(shape[2:])
        for blob in (*top, self.argmax):
            blob.reshape(*shape[:2], *out_size)

    @property
    def uses_only_ops(self) -> bool:  # type: ignore[override]
        return self.method != "STOCHASTIC" and len(self.spec.top) == 1

    def operations(self) -> Sequence[Operation]:
        if not self.uses_only_ops:
            return ()
        return [Pool(self.window, takes_maximum=self.method == "MAX")]

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        x, y = bottom[0].values.read_any(), top[0].values.write_any()
        if self.method == "AVE":
            self.ops.average_pool(x, y, self.window)
        elif self.method == "MAX":
            argmax = self.argmax.values.write_any()
            self.ops.max_pool(x, y, argmax, self.window)
            if len(top) > 1:
                top[1].values.write()[...] = argmax
        elif self.phase == pb.TRAIN:
            draws = self.xp.asarray(STREAM.uniform(y.size, 0, 1).reshape(y.shape))
            self.ops.sampled_pool(x, draws, y, self.argmax.values.write_any(), self.window)
        else:
            self.ops.weighted_pool(x, y, self.window)

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        dy, dx = top[0].grads.read_any(), bottom[0].grads.write_any()
        if self.method == "AVE":
            self.ops.average_pool_grad(dy, dx, self.window)
        elif self.method == "MAX" or self.phase == pb.TRAIN:
            self.ops.max_pool_grad(dy, self.argmax.values.read_any(), dx, self.window)
        else:
            self.ops.weighted_pool_grad(bottom[0].values.read_any(), dy, dx, self.window)


@register("SPP")
class SPP(Layer):
    """Pools (N, C, H, W) into 1, 2 × 2, 4 × 4... bins, and joins the flattened levels."""

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.height = self.spec.spp_param.pyramid_height
        if not self.height:
            raise NetError("spp_param needs a pyramid_height")
        self.needs_host = pb.enum_name(self.spec.spp_param, "pool") == "STOCHASTIC"
        self.levels: list[Pooling] = []
        self._size: Shape | None = None
        self._level_grads = Blob()

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        shape = bottom[0].shape
        if len(shape) != 4:
            raise NetError(f"input {shape} must have four axes")
        if shape[2:] != self._size:
            self.levels = [self._level(bottom, 2**level) for level in range(self.height)]
            self._size, self._pooled = shape[2:], [Blob() for _ in self.levels]
        for level, pooled in zip(self.levels, self._pooled, strict=True):
            level.reshape(bottom, [pooled])
        self._level_grads.reshape(*shape)
        self._widths = [prod(pooled.shape[1:]) for pooled in self._pooled]
        top[0].reshape(shape[0], sum(self._widths), *((1, 1) if self.height == 1 else ()))

    def _level(self, bottom: Blobs, bins: int) -> Pooling:
        spec, size = pb.LayerParameter(phase=self.phase), bottom[0].shape[2:]
        p = spec.pooling_param
        p.pool = self.spec.spp_param.pool
        p.kernel_h, p.kernel_w = p.stride_h, p.stride_w = kernel = [-(-n // bins) for n in size]
        p.pad_h, p.pad_w = ((k * bins - n + 1) // 2 for k, n in zip(kernel, size, strict=True))
        level = Pooling(spec)
        with locating(f"{bins} by {bins} bins do not suit input {size}"):
            level.setup(bottom, [Blob()])
        return level

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        for level, pooled, columns in self._parts(top[0].values.write()):
            level.forward(bottom, [pooled])
            columns[...] = pooled.values.read(*columns.shape)

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        source, dx = Blob.joining(bottom[0], self._level_grads), bottom[0].grads.write_any()
        dx.fill(0)
        for level, pooled, columns in self._parts(top[0].grads.read()):
            pooled.grads.write(*columns.shape)[...] = columns
            level.backward([pooled], propagate_down, [source])
            dx += source.grads.read_any()

    def _parts(self, joined: Array) -> Iterator[tuple[Pooling, Blob, Array]]:
        columns = self.xp.split(joined, list(accumulate(self._widths[:-1])), axis=1)
        return zip(self.levels, self._pooled, columns, strict=True)
