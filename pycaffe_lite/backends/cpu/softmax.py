"""Softmax. Positions go across the lanes, since there may be as few as two classes."""

from math import inf, prod

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.copying import copy
from pycaffe_lite.backends.cpu.exponentials import exp
from pycaffe_lite.backends.cpu.simd import LANES, load, store, where_greater, zeros
from pycaffe_lite.backends.cpu.team import Part, parallel, parts_for, vector_share
from pycaffe_lite.backends.cpu.workspace import flat, scratch

# A sum in float32 stays accurate if it is made of sums of this many terms.
_BLOCK = 64


def softmax(x: Array, y: Array, axis: int) -> None:
    others = *x.shape[:axis], *x.shape[axis + 1 :]
    by_class = scratch("product", x.size).reshape(x.shape[axis], *others)
    view = by_class.transpose(*range(1, axis + 1), 0, *range(axis + 1, x.ndim))
    copy(x, view)
    _softmax(parts_for(x.size), flat(by_class), prod(others))
    copy(view, y)


@parallel
def _softmax(part: Part, scores: Array, positions: int) -> None:
    first, end = vector_share(positions, part)
    for position in range(first, end, LANES):
        lanes, highest, total = end - position, zeros(1) - inf, zeros(1)
        for at in range(position, len(scores), positions):
            score = load(scores, at, lanes)
            highest = where_greater(score, highest, score, highest)
        for start in range(position, len(scores), _BLOCK * positions):
            subtotal = zeros(1)
            for at in range(start, min(start + _BLOCK * positions, len(scores)), positions):
                power = exp(load(scores, at, lanes) - highest)
                store(scores, at, lanes, power)
                subtotal += power
            total += subtotal
        for at in range(position, len(scores), positions):
            store(scores, at, lanes, load(scores, at, lanes) / total)
