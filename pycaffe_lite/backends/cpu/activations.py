"""Elementwise kernels, for arrays that share one layout."""

from collections.abc import Sequence
from typing import Any

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.jit import inlined
from pycaffe_lite.backends.cpu.simd import LANES, load, store, where_greater
from pycaffe_lite.backends.cpu.team import Part, parallel, parts_for, share, vector_share
from pycaffe_lite.backends.cpu.workspace import ABSENT, flat, or_absent
from pycaffe_lite.backends.reference import Backend


class TunedActivations(Backend):
    def relu(self, x: Array, y: Array, slope: float) -> None:
        self.relu_grad(x, x, y, slope)

    def relu_grad(self, x: Array, dy: Array, dx: Array, slope: float) -> None:
        if x.strides == dy.strides == dx.strides:
            _gate(parts_for(x.size), flat(x), flat(dy), flat(dx), float(slope))
        else:
            super().relu_grad(x, dy, dx, slope)

    def scale_rows(self, x: Array, factors: Array, y: Array, plus: Array | None = None) -> None:
        """The arrays are in Caffe's order."""
        _scale_rows(parts_for(y.size), flat(x), flat(factors), or_absent(plus), flat(y))

    def weighted_sum(self, terms: Sequence[Array], weights: Sequence[float], y: Array) -> None:
        if any(term.strides != y.strides for term in terms):
            super().weighted_sum(terms, weights, y)
            return
        total, *others = zip(map(flat, terms), map(float, weights), strict=True)
        for other in others or [(ABSENT, 0.0)]:
            _add_scaled(parts_for(y.size), *total, *other, flat(y))
            total = flat(y), 1.0


@parallel
def _scale_rows(part: Part, x: Array, factors: Array, plus: Array, y: Array) -> None:
    for row in range(*share(len(factors), part)):
        width = len(y) // len(factors)
        end = (row + 1) * width
        for at in range(row * width, end, LANES):
            value = factors[row] * load(x, at, end - at)
            store(y, at, end - at, value + load(plus, at, end - at) if len(plus) else value)


@parallel
def _add_scaled(part: Part, a: Array, p: float, b: Array, q: float, y: Array) -> None:
    start, end = vector_share(len(y), part)
    for at in range(start, end, LANES):
        value = p * load(a, at, end - at)
        store(y, at, end - at, value + q * load(b, at, end - at) if len(b) else value)


@inlined
def gated(gate: Any, value: Any, slope: float) -> Any:
    """`value` where `gate` is positive, else `slope` times it."""
    return where_greater(gate, 0, value, value * slope + 0)  # Adding 0 turns −0 into 0.


@parallel
def _gate(part: Part, gate: Array, source: Array, target: Array, slope: float) -> None:
    start, end = vector_share(len(gate), part)
    for at in range(start, end, LANES):
        lanes = end - at
        store(target, at, lanes, gated(load(gate, at, lanes), load(source, at, lanes), slope))
