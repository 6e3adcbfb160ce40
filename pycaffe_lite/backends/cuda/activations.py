"""ReLU, weighted sums, and Dropout's mask."""

from collections.abc import Sequence

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cuda.launching import Launching, quads_in
from pycaffe_lite.backends.reference.dropout import Stream

_DRAWS_A_THREAD = 8


class CudaActivations(Launching):
    def relu(self, x: Array, y: Array, slope: float) -> None:
        self.launch("relu", quads_in(x.size), x, y, slope, x.size)

    def relu_grad(self, x: Array, dy: Array, dx: Array, slope: float) -> None:
        self.launch("relu_grad", quads_in(x.size), x, dy, dx, slope, x.size)

    def weighted_sum(self, terms: Sequence[Array], weights: Sequence[float], y: Array) -> None:
        first, *others = zip(terms, weights, strict=True)
        for other in others or [(None, 0)]:
            self.launch("weighted_sum", quads_in(y.size), *first, *other, y, y.size)
            first = y, 1

    def draw_dropout(self, stream: Stream, chance: float, scale: float, factors: Array) -> None:
        """Takes only a key from the stream, whose state so remains all that a snapshot needs."""
        key, threads = stream.words(4).view("uint64"), -(-factors.size // _DRAWS_A_THREAD)
        limit = round(chance * 2**32)
        self.launch("draw_dropout", threads, *key, limit, scale, factors, factors.size)
