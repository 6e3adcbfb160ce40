"""Elementwise kernels, for arrays that share one layout."""

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.simd import LANES, load, store, where_greater
from pycaffe_lite.backends.cpu.team import parallel, parts_for, vector_share
from pycaffe_lite.backends.cpu.workspace import flat
from pycaffe_lite.backends.reference import Backend


class TunedActivations(Backend):
    def relu(self, x: Array, y: Array, slope: float) -> None:
        self.relu_grad(x, x, y, slope)

    def relu_grad(self, x: Array, dy: Array, dx: Array, slope: float) -> None:
        if x.strides == dy.strides == dx.strides:
            _gate(parts_for(x.size), flat(x), flat(dy), flat(dx), float(slope))
        else:
            super().relu_grad(x, dy, dx, slope)


@parallel
def _gate(part: int, parts: int, gate: Array, source: Array, target: Array, slope: float) -> None:
    start, end = vector_share(len(gate), part, parts)
    for at in range(start, end, LANES):
        value = load(source, at, end - at)
        leak = value * slope + 0  # Adding 0 turns −0 into 0.
        store(target, at, end - at, where_greater(load(gate, at, end - at), 0, value, leak))
