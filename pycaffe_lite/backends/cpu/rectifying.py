"""PReLU and its gradients, on channels-last arrays."""

from math import lcm

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.channels import total
from pycaffe_lite.backends.cpu.copying import clear
from pycaffe_lite.backends.cpu.finishing import finish_rows, terms_for_rows
from pycaffe_lite.backends.cpu.loops import all_channels_last
from pycaffe_lite.backends.cpu.recording import plain
from pycaffe_lite.backends.cpu.simd import LANES, load, multiply_add, store, where_greater
from pycaffe_lite.backends.cpu.team import Part, parallel, parts_for, share
from pycaffe_lite.backends.cpu.workspace import flat, or_absent
from pycaffe_lite.backends.reference import Backend

# Sums are made in float32 for this many rows, and then added in float64.
_BLOCK = 128


class TunedRectifying(Backend):
    def prelu(self, x: Array, y: Array, slopes: Array) -> None:
        if all_channels_last(x, y):
            finish_rows(x, y, plain(terms_for_rows, y, 1, 0, slopes))
        else:
            super().prelu(x, y, slopes)

    def prelu_grad(self, x: Array, dy: Array, dx: Array | None, slopes: Array) -> Array:
        if not all_channels_last(x, dy, dx):
            return super().prelu_grad(x, dy, dx, slopes)
        channels = x.shape[1]
        width = lcm(channels, LANES)  # A row is as many positions as fill whole vectors.
        sums = np.empty((-(-x.size // (width * _BLOCK)), width), np.float32)
        _prelu_grad(
            parts_for(x.size),
            flat(x),
            flat(dy),
            or_absent(dx),
            plain(np.resize, slopes, width),
            sums,
        )
        return total(sums.reshape(-1, channels))


@parallel
def _prelu_grad(part: Part, x: Array, dy: Array, dx: Array, slopes: Array, sums: Array) -> None:
    blocks, width = sums.shape
    for block in range(*share(blocks, part)):
        own, first = sums[block], block * _BLOCK * width
        clear(own, 0, width)
        for row in range(first, min(first + _BLOCK * width, len(x)), width):
            for c in range(0, min(width, len(x) - row), LANES):
                at, lanes = row + c, len(x) - row - c
                value, grad = load(x, at, lanes), load(dy, at, lanes)
                below = where_greater(value, 0, 0, value)
                store(own, c, LANES, multiply_add(grad, below, load(own, c, LANES)))
                if len(dx):
                    store(
                        dx, at, lanes, where_greater(value, 0, grad, grad * load(slopes, c, LANES))
                    )
