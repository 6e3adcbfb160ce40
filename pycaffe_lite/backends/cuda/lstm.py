"""One step of an LSTM."""

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cuda.launching import Launching


class CudaLSTM(Launching):
    def lstm_cell(self, z: Array, cont: Array, c_before: Array, c: Array, h: Array) -> None:
        self.launch("lstm_cell", c.size, z, cont, c_before, c, h, c.shape[1])

    def lstm_cell_grad(
        self, gates: Array, cont: Array, c_before: Array, c: Array, dc: Array, dh: Array, dz: Array
    ) -> None:
        self.launch("lstm_cell_grad", c.size, gates, cont, c_before, c, dc, dh, dz, c.shape[1])
