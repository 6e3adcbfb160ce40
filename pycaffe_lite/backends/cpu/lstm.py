"""An LSTM's step and its gradient, each in one pass. Threads own streams."""

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.exponentials import logistic, tanh
from pycaffe_lite.backends.cpu.simd import LANES, load, store
from pycaffe_lite.backends.cpu.team import Part, parallel, parts_for, share
from pycaffe_lite.backends.cpu.workspace import flat
from pycaffe_lite.backends.reference import Backend


class TunedLSTM(Backend):
    def lstm_cell(self, z: Array, cont: Array, c_before: Array, c: Array, h: Array) -> None:
        _cell(parts_for(z.size), *map(flat, (z, cont, c_before, c, h)))

    def lstm_cell_grad(
        self, gates: Array, cont: Array, c_before: Array, c: Array, dc: Array, dh: Array, dz: Array
    ) -> None:
        _cell_grad(parts_for(dz.size), *map(flat, (gates, cont, c_before, c, dc, dh, dz)))


@parallel
def _cell(part: Part, z: Array, cont: Array, c_before: Array, c: Array, h: Array) -> None:
    for stream in range(*share(len(cont), part)):
        size = len(c) // len(cont)
        for cell in range(0, size, LANES):
            at, gate, lanes = stream * size + cell, 4 * stream * size + cell, size - cell
            i = logistic(load(z, gate, lanes))
            f = logistic(load(z, gate + size, lanes))
            o = logistic(load(z, gate + 2 * size, lanes))
            g = tanh(load(z, gate + 3 * size, lanes))
            store(z, gate, lanes, i)
            store(z, gate + size, lanes, f)
            store(z, gate + 2 * size, lanes, o)
            store(z, gate + 3 * size, lanes, g)
            state = cont[stream] * f * load(c_before, at, lanes) + i * g
            store(c, at, lanes, state)
            store(h, at, lanes, o * tanh(state))


@parallel
def _cell_grad(
    part: Part,
    gates: Array,
    cont: Array,
    c_before: Array,
    c: Array,
    dc: Array,
    dh: Array,
    dz: Array,
) -> None:
    for stream in range(*share(len(cont), part)):
        size = len(c) // len(cont)
        for cell in range(0, size, LANES):
            at, gate, lanes = stream * size + cell, 4 * stream * size + cell, size - cell
            i, f = load(gates, gate, lanes), load(gates, gate + size, lanes)
            o, g = load(gates, gate + 2 * size, lanes), load(gates, gate + 3 * size, lanes)
            tanh_c, from_h = tanh(load(c, at, lanes)), load(dh, at, lanes)
            whole = load(dc, at, lanes) + from_h * o * (1 - tanh_c * tanh_c)
            earlier = whole * cont[stream] * f
            store(dc, at, lanes, earlier)
            store(dz, gate, lanes, whole * g * (i * (1 - i)))
            store(dz, gate + size, lanes, earlier * load(c_before, at, lanes) * (1 - f))
            store(dz, gate + 2 * size, lanes, from_h * tanh_c * (o * (1 - o)))
            store(dz, gate + 3 * size, lanes, whole * i * (1 - g * g))
