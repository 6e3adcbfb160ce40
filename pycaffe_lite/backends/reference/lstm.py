"""One step of an LSTM. z is (N, 4H), with i, f, o and g side by side, and cont is (N, 1)."""

from pycaffe_lite.backends.arrays import Array, Arrays
from pycaffe_lite.backends.reference.elements import logistic


class LSTMKernels(Arrays):
    def lstm_cell(self, z: Array, cont: Array, c_before: Array, c: Array, h: Array) -> None:
        """Sets c and h, and replaces z with the gates' values."""
        xp, (i, f, o, g) = self.xp, _quarters(z)
        sigmoids = z[:, : 3 * c.shape[1]]
        sigmoids[...] = logistic(xp, sigmoids)
        xp.tanh(g, out=g)
        xp.add(cont * f * c_before, i * g, out=c)
        xp.multiply(o, xp.tanh(c), out=h)

    def lstm_cell_grad(
        self, gates: Array, cont: Array, c_before: Array, c: Array, dc: Array, dh: Array, dz: Array
    ) -> None:
        """Sets dz, and replaces dc with the gradient of c_before."""
        xp, (i, f, o, g), (di, df, do, dg) = self.xp, _quarters(gates), _quarters(dz)
        tanh_c = xp.tanh(c)
        whole = dc + dh * o * (1 - tanh_c * tanh_c)
        xp.multiply(whole * cont, f, out=dc)
        xp.multiply(whole * g, i * (1 - i), out=di)
        xp.multiply(dc * c_before, 1 - f, out=df)
        xp.multiply(dh * tanh_c, o * (1 - o), out=do)
        xp.multiply(whole * i, 1 - g * g, out=dg)


def _quarters(z: Array) -> list[Array]:
    size = z.shape[1] // 4
    return [z[:, k * size : (k + 1) * size] for k in range(4)]
