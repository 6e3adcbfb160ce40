"""Matrix products and convolution."""

from collections.abc import Callable
from math import prod

from pycaffe_lite.backends.arrays import Array, Arrays
from pycaffe_lite.backends.reference.windows import chunks, fold, unfold
from pycaffe_lite.backends.window import Summing, Window

Multiplier = Callable[[Array, Array, bool], None]
"""Takes a, out and add."""


class ProductKernels(Arrays):
    """Convolution takes x (N, C, space...), w (O, C/groups, kernel...) and y (N, O, out...)."""

    def gemm(self, a: Array, b: Array, out: Array, *, add: bool = False) -> None:
        if add:
            out += a @ b
        else:
            out[...] = a @ b

    def multiplier(self, b: Array) -> Multiplier:
        """`gemm` by one b, many times over. It is good until the next call of this method."""
        return lambda a, out, add: self.gemm(a, b, out, add=add)

    def convolve(
        self, x: Array, w: Array, bias: Array | None, y: Array, window: Window, groups: int
    ) -> None:
        for images in chunks(x, window, y.shape[2:]):
            result = _filters(w, groups) @ self._columns(x[images], y, window, groups)
            y[images] = result.reshape(-1, *y.shape[1:])
        if bias is not None:
            y += bias.reshape(-1, *(1,) * (y.ndim - 2))

    def convolve_input_grad(
        self,
        dy: Array,
        w: Array,
        dx: Array,
        window: Window,
        groups: int,
        summing: Summing = Summing.ANY,
    ) -> None:
        for images in chunks(dx, window, dy.shape[2:]):
            columns = _filters(w, groups).swapaxes(1, 2) @ _grouped(dy[images], groups)
            windows = columns.reshape(-1, dx.shape[1], prod(window.kernel), *dy.shape[2:])
            dx[images] = fold(self.xp, windows, window, dx.shape[2:])

    def convolve_weight_grad(
        self,
        x: Array,
        dy: Array,
        dw: Array,
        window: Window,
        groups: int,
        summing: Summing = Summing.ANY,
    ) -> None:
        """Adds to `dw`."""
        for images in chunks(x, window, dy.shape[2:]):
            columns = self._columns(x[images], dy, window, groups)
            by_image = _grouped(dy[images], groups) @ columns.swapaxes(2, 3)
            dw += by_image.sum(axis=0).reshape(dw.shape)

    def im2col(self, x: Array, y: Array, window: Window) -> None:
        """y is (N, C · taps, out...)."""
        y[...] = unfold(self.xp, x, window, y.shape[2:]).reshape(y.shape)

    def im2col_grad(self, dy: Array, dx: Array, window: Window) -> None:
        windows = dy.reshape(*dx.shape[:2], prod(window.kernel), *dy.shape[2:])
        dx[...] = fold(self.xp, windows, window, dx.shape[2:])

    def _columns(self, x: Array, y: Array, window: Window, groups: int) -> Array:
        """(N, groups, inputs of one filter, output positions)."""
        windows = unfold(self.xp, x, window, y.shape[2:])
        return windows.reshape(len(x), groups, -1, prod(y.shape[2:]))


def _filters(w: Array, groups: int) -> Array:
    return w.reshape(groups, len(w) // groups, -1)


def _grouped(y: Array, groups: int) -> Array:
    return y.reshape(len(y), groups, y.shape[1] // groups, -1)
