"""Maximum and average pooling."""

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cuda.launching import Launching, geometry, has_geometry
from pycaffe_lite.backends.window import Window


class CudaPooling(Launching):
    def max_pool(self, x: Array, y: Array, argmax: Array, window: Window) -> None:
        if has_geometry(window, x):
            self.launch("max_pool", y.size, x, y, argmax, geometry(window, x, y))
        else:
            super().max_pool(x, y, argmax, window)

    def max_pool_grad(self, dy: Array, argmax: Array, dx: Array, window: Window) -> None:
        if has_geometry(window, dx):
            self.launch("max_pool_grad", dx.size, dy, argmax, dx, geometry(window, dx, dy))
        else:
            super().max_pool_grad(dy, argmax, dx, window)

    def average_pool(self, x: Array, y: Array, window: Window) -> None:
        if has_geometry(window, x):
            self.launch("average_pool", y.size, x, y, geometry(window, x, y))
        else:
            super().average_pool(x, y, window)

    def average_pool_grad(self, dy: Array, dx: Array, window: Window) -> None:
        if has_geometry(window, dx):
            self.launch("average_pool_grad", dx.size, dy, dx, geometry(window, dx, dy))
        else:
            super().average_pool_grad(dy, dx, window)
