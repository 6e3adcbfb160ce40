"""ReLU, and Dropout's mask."""

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cuda.launching import Launching
from pycaffe_lite.backends.reference.dropout import Stream

_DRAWS_A_THREAD = 8


class CudaActivations(Launching):
    def relu(self, x: Array, y: Array, slope: float) -> None:
        self.launch("relu", x.size, x, y, slope)

    def relu_grad(self, x: Array, dy: Array, dx: Array, slope: float) -> None:
        self.launch("relu_grad", x.size, x, dy, dx, slope)

    def draw_dropout(self, stream: Stream, chance: float, scale: float, factors: Array) -> None:
        """Takes only a key from the stream, whose state so remains all that a snapshot needs."""
        key, threads = stream.words(4).view("uint64"), -(-factors.size // _DRAWS_A_THREAD)
        limit = round(chance * 2**32)
        self.launch("draw_dropout", threads, *key, limit, scale, factors, factors.size)
