"""Maximum and average pooling."""

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cuda.launching import Launching, geometry
from pycaffe_lite.backends.window import Window


class CudaPooling(Launching):
    def max_pool(self, x: Array, y: Array, argmax: Array, window: Window) -> None:
        self.launch("max_pool", y.size, x, y, argmax, geometry(window, x, y))

    def max_pool_grad(self, dy: Array, argmax: Array, dx: Array, window: Window) -> None:
        self.launch("max_pool_grad", dx.size, dy, argmax, dx, geometry(window, dx, dy))

    def average_pool(self, x: Array, y: Array, window: Window) -> None:
        self.launch("average_pool", y.size, x, y, geometry(window, x, y))

    def average_pool_grad(self, dy: Array, dx: Array, window: Window) -> None:
        self.launch("average_pool_grad", dx.size, dy, dx, geometry(window, dx, dy))
