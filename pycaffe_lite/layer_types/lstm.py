"""Long short-term memory: one step of it as a layer, and whole sequences."""

from pycaffe_lite.core import Array, Blob, Blobs, Layer, NetError, register
from pycaffe_lite.layer_types.recurrent import Recurrent


@register("LSTM")
class LSTM(Recurrent):
    """An LSTMUnit at every step. Its state is h and c, and its blobs are Wx, b, [Ws] and Wh."""

    num_gates, num_states = 4, 2
    uses_only_ops = True

    def step(self, z: Array, cont: Array, before: Array, after: Array) -> None:
        self.ops.lstm_cell(z, cont, before[1], after[1], after[0])

    def step_grad(
        self, z: Array, cont: Array, before: Array, after: Array, dstate: Array, dz: Array
    ) -> None:
        self.ops.lstm_cell_grad(z, cont, before[1], after[1], dstate[1], dstate[0], dz)


@register("LSTMUnit")
class LSTMUnit(Layer):
    """c = cont · σ(f) · c_before + σ(i) · tanh g, and h = σ(o) · tanh c.

    The bottoms are c_before (1, N, H), z (1, N, 4H), which is i, f, o and g side by side, and
    cont (1, N). The tops are c and h.
    """

    num_bottoms, num_tops = 3, 2
    differentiable_bottoms = (0, 1)
    backward_reads_top = True

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        self.gates = Blob()

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        c, z, cont = (blob.shape for blob in bottom)
        if len(c) != 3 or (z, cont) != ((1, c[1], 4 * c[2]), (1, c[1])) or c[0] != 1:
            raise NetError(
                f"it takes shapes (1, N, H), (1, N, 4H) and (1, N), not {c}, {z} and {cont}"
            )
        self.gates.reshape(*z)
        for blob in top:
            blob.reshape(*c)

    def forward(self, bottom: Blobs, top: Blobs) -> None:
        self.gates.values.write()[...] = bottom[1].values.read()
        self.ops.lstm_cell(*self._inputs(bottom), *(blob.values.write()[0] for blob in top))

    def backward(self, top: Blobs, propagate_down: list[bool], bottom: Blobs) -> None:
        c, dh = top[0].values.read()[0], top[1].grads.read()[0]
        dc, dz = top[0].grads.read()[0].copy(), self.gates.grads.write()[0]
        self.ops.lstm_cell_grad(*self._inputs(bottom), c, dc, dh, dz)
        for blob, gradient, propagate in zip(bottom, (dc, dz), propagate_down, strict=False):
            if propagate:
                blob.grads.write()[0] = gradient

    def _inputs(self, bottom: Blobs) -> tuple[Array, Array, Array]:
        gates, cont = self.gates.values.update()[0], bottom[2].values.read().T
        return gates, cont, bottom[0].values.read()[0]
