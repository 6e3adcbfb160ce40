"""Matrix products and convolution."""

from collections.abc import Iterator
from ctypes import CDLL
from math import prod
from typing import Any

from pycaffe_lite.backends.arrays import Array, ArrayModule
from pycaffe_lite.backends.cuda.channels import CudaChannels, lanes_for
from pycaffe_lite.backends.cuda.cublas import Cublas
from pycaffe_lite.backends.cuda.cudnn import FORWARD, INPUT_GRAD, WEIGHT_GRAD, Cudnn, Product
from pycaffe_lite.backends.cuda.launching import MAX_AXES, geometry
from pycaffe_lite.backends.window import Summing, Window


class CudaConvolution(CudaChannels):
    chunk_elements = 2**26
    """The batch is cut so that a matrix has at most this many, or else holds one image."""

    def __init__(self, xp: ArrayModule, cublas: Any, cudnn: CDLL | None = None) -> None:
        super().__init__(xp)
        self._cublas = Cublas(xp, cublas)
        self.cudnn = Cudnn(xp, cudnn) if cudnn else None

    def gemm(self, a: Array, b: Array, out: Array, *, add: bool = False) -> None:
        self._cublas.multiply(a, b, out, add=add)

    def convolve(
        self, x: Array, w: Array, bias: Array | None, y: Array, window: Window, groups: int
    ) -> None:
        if len(window.kernel) > MAX_AXES:
            super().convolve(x, w, bias, y, window, groups)
        elif _is_depthwise(w, groups):
            sizes = len(w), len(w) // groups, geometry(window, x, y)
            self.launch("depthwise", y.size, x, w, bias, y, *sizes)
        elif self._by_images(w, x, y, window, groups) or self._in_cudnn(FORWARD, x, w, y, window):
            if bias is not None:
                self.channel_affine(y, y, shift=bias)
        else:
            for xs, ys in self._chunks(x, y, window):
                columns, rows = self._unfold(xs, ys, window), self._matrix(ys.shape[1], ys)
                for filters, part, result in _by_group(groups, _flat(w), columns, rows):
                    self.gemm(filters, part, result)
                self._from_rows(rows, ys, bias)

    def convolve_input_grad(
        self,
        dy: Array,
        w: Array,
        dx: Array,
        window: Window,
        groups: int,
        summing: Summing = Summing.ANY,
    ) -> None:
        if len(window.kernel) > MAX_AXES:
            super().convolve_input_grad(dy, w, dx, window, groups)
        elif _is_depthwise(w, groups):
            sizes = len(w), len(w) // groups, geometry(window, dx, dy)
            self.launch("depthwise_input_grad", dx.size, dy, w, dx, *sizes)
        elif not (
            self._by_images(_flat(w).T, dy, dx, window, groups)
            or self._in_cudnn(INPUT_GRAD, dx, w, dy, window)
        ):
            for dxs, dys in self._chunks(dx, dy, window):
                rows = self._to_rows(dys)
                columns = self._matrix(dx.shape[1] * prod(window.kernel), dys)
                for filters, part, result in _by_group(groups, _flat(w), rows, columns):
                    self.gemm(filters.T, part, result)
                self._fold(columns, dxs, dys, window)

    def convolve_weight_grad(
        self,
        x: Array,
        dy: Array,
        dw: Array,
        window: Window,
        groups: int,
        summing: Summing = Summing.ANY,
    ) -> None:
        if len(window.kernel) > MAX_AXES:
            super().convolve_weight_grad(x, dy, dw, window, groups)
        elif _is_depthwise(dw, groups):
            lanes = lanes_for(dy.size // len(dw))
            sums = self.xp.empty((dw.size, lanes), self.dtype)
            sizes = len(x), len(dw), len(dw) // groups, lanes, geometry(window, x, dy)
            self.launch("depthwise_weight_grad", sums.size, x, dy, sums, *sizes)
            dw += sums.sum(axis=1).reshape(dw.shape)
        elif not self._in_cudnn(WEIGHT_GRAD, x, dw, dy, window):
            for xs, dys in self._chunks(x, dy, window):
                rows, columns = self._to_rows(dys), self._unfold(xs, dys, window)
                for left, right, result in _by_group(groups, rows, columns, _flat(dw)):
                    self.gemm(left, right.T, result, add=True)

    def im2col(self, x: Array, y: Array, window: Window) -> None:
        if len(window.kernel) > MAX_AXES:
            super().im2col(x, y, window)
        else:
            self._from_rows(self._unfold(x, y, window), y)

    def im2col_grad(self, dy: Array, dx: Array, window: Window) -> None:
        if len(window.kernel) > MAX_AXES:
            super().im2col_grad(dy, dx, window)
        else:
            self._fold(self._to_rows(dy), dx, dy, window)

    def _by_images(self, w: Array, x: Array, y: Array, window: Window, groups: int) -> bool:
        """Under a pointwise window, each image is already the matrix that is needed."""
        if not (window.is_pointwise and groups == 1 and y.size and y.flags.c_contiguous):
            return False
        self.gemm(_flat(w), x.reshape(*x.shape[:2], -1), y.reshape(*y.shape[:2], -1))
        return True

    def _in_cudnn(self, product: Product, x: Array, w: Array, y: Array, window: Window) -> bool:
        """Runs it there, if it can. cuDNN lacks the window that Caffe lets overhang the input."""
        steps = zip(x.shape[2:], window.pad, window.extent, strict=True)
        if (
            self.cudnn is None
            or len(window.kernel) < 2
            or any(n + 2 * pad < extent for n, pad, extent in steps)
            or max(*window.stride, *window.pad, *window.dilation) >= 2**15
            or not all(array.size and array.flags.c_contiguous for array in (x, w, y))
        ):
            return False
        return self.cudnn.run(product, x, w, y, window)

    def _chunks(self, x: Array, y: Array, window: Window) -> Iterator[tuple[Array, Array]]:
        per_image = max(x.shape[1] * prod(window.kernel), y.shape[1]) * prod(y.shape[2:])
        images = max(1, self.chunk_elements // per_image)
        return ((x[i : i + images], y[i : i + images]) for i in range(0, len(x), images))

    def _matrix(self, rows: int, y: Array) -> Array:
        """It has a column for each position in each image of y."""
        return self.xp.empty((rows, len(y) * prod(y.shape[2:])), self.dtype)

    def _to_rows(self, y: Array) -> Array:
        """A matrix with a row for each channel."""
        rows = self._matrix(y.shape[1], y)
        self.launch("swap_axes", y.size, y, None, rows, len(y), y.shape[1], prod(y.shape[2:]))
        return rows

    def _from_rows(self, rows: Array, y: Array, bias: Array | None = None) -> None:
        self.launch("swap_axes", y.size, rows, bias, y, y.shape[1], len(y), prod(y.shape[2:]))

    def _unfold(self, x: Array, y: Array, window: Window) -> Array:
        """A matrix with a row for each channel and tap."""
        if window.is_pointwise:
            return self._to_rows(x)
        columns = self._matrix(x.shape[1] * prod(window.kernel), y)
        threads = x.shape[1] * columns.shape[1]
        self.launch("im2col", threads, x, columns, *x.shape[:2], geometry(window, x, y))
        return columns

    def _fold(self, columns: Array, x: Array, y: Array, window: Window) -> None:
        if window.is_pointwise:
            self._from_rows(columns, x)
        else:
            self.launch("col2im", x.size, columns, x, *x.shape[:2], geometry(window, x, y))


def _is_depthwise(w: Array, groups: int) -> bool:
    return groups > 1 and bool(w.shape[1] == 1)


def _flat(w: Array) -> Array:
    return w.reshape(len(w), -1)


def _by_group(groups: int, *matrices: Array) -> Iterator[list[Array]]:
    """Each group's share of the rows of each matrix."""
    for group in range(groups):
        yield [m[group * len(m) // groups : (group + 1) * len(m) // groups] for m in matrices]
