"""Per-channel sums and scalings on channels-last arrays. Each thread owns a run of positions."""

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.jit import inlined, keep_loops_rolled
from pycaffe_lite.backends.cpu.loops import all_channels_last
from pycaffe_lite.backends.cpu.simd import LANES, load, multiply_add, peek, prefetch, store, zeros
from pycaffe_lite.backends.cpu.team import Part, parallel, parts_for, share
from pycaffe_lite.backends.cpu.workspace import ABSENT, flat, or_absent, scratch
from pycaffe_lite.backends.reference import Backend

# Sums are made in float32 for each block of positions, and the blocks are added in float64. Within
# a block, a sum stays in a register for a strip of positions. The processor cannot predict reads in
# that order, so the kernels prefetch.
_BLOCK, _STRIP = 256, 8


class TunedChannels(Backend):
    def channel_sums(self, x: Array, times: Array | None = None) -> Array:
        if not all_channels_last(x, times):
            return super().channel_sums(x, times)
        return _sums(x, or_absent(times), ABSENT)

    def channel_moments(self, x: Array) -> tuple[Array, Array]:
        if not all_channels_last(x):
            return super().channel_moments(x)
        samples = x.size // x.shape[1]
        mean = _sums(x, ABSENT, ABSENT, samples)
        return mean, _sums(x, ABSENT, mean, samples)

    def channel_affine(
        self,
        x: Array,
        y: Array,
        *,
        scale: Array | None = None,
        shift: Array | None = None,
        add: bool = False,
    ) -> None:
        if all_channels_last(x, y):
            terms = (or_absent(scale), or_absent(shift), add)
            _affine(parts_for(x.size), flat(x), flat(y), *terms, x.shape[1])
        else:
            super().channel_affine(x, y, scale=scale, shift=shift, add=add)


def block_sums(x: Array, kinds: int = 1) -> Array:
    """Room for sums over x: (blocks, kinds, channels)."""
    channels = x.shape[1]
    blocks = -(-x.size // (channels * _BLOCK))
    return scratch("sums", blocks * kinds * channels).reshape(blocks, kinds, channels)


def total(sums: Array, divisor: int = 1) -> Array:
    """Over the first axis."""
    result = np.empty(sums.shape[1:], np.float32)
    _total(1, flat(sums), scratch("totals", 2 * result.size, np.float64), flat(result), divisor)
    return result


@parallel
def _total(part: Part, sums: Array, running: Array, result: Array, divisor: int) -> None:
    for i in range(len(result)):
        running[i] = 0
    for start in range(0, len(sums), len(result)):
        for i in range(len(result)):
            running[i] += peek(sums, start, i)
    for i in range(len(result)):
        result[i] = np.float32(running[i]) / np.float32(divisor)


def _sums(x: Array, times: Array, centre: Array, divisor: int = 1) -> Array:
    sums = block_sums(x)
    _sum_blocks(parts_for(x.size), flat(x), times, centre, sums)
    return total(sums, divisor)[0]


@inlined
def strips(block: int, channels: int, size: int) -> tuple[int, int, int]:
    """A block's start and end, and the length of its strips."""
    start = block * _BLOCK * channels
    return start, min(start + _BLOCK * channels, size), _STRIP * channels


@parallel
def _sum_blocks(part: Part, x: Array, times: Array, centre: Array, sums: Array) -> None:
    """Sums of x, of x · times, or of (x − centre)²."""
    keep_loops_rolled()
    blocks, _, channels = sums.shape
    for block in range(*share(blocks, part)):
        first, end, strip = strips(block, channels, len(x))
        for start in range(first, end, strip):
            for c in range(0, channels, LANES):
                lanes, running = channels - c, zeros(1)
                middle = load(centre, c, lanes) if len(centre) else running
                for at in range(start + c, min(start + strip, end), channels):
                    prefetch(x, at + 2 * strip)
                    term = load(x, at, lanes)
                    if len(centre):
                        running = multiply_add(term - middle, term - middle, running)
                    elif len(times):
                        running = multiply_add(term, load(times, at, lanes), running)
                    else:
                        running += term
                at = block * channels + c
                store(
                    sums, at, lanes, running + load(sums, at, lanes) if start > first else running
                )


@parallel
def _affine(
    part: Part, x: Array, y: Array, scale: Array, shift: Array, add: bool, channels: int
) -> None:
    for position in range(*share(len(x) // channels, part)):
        for c in range(0, channels, LANES):
            at, count = position * channels + c, channels - c
            value = load(x, at, count)
            if len(scale):
                value *= load(scale, c, count)
            if len(shift):
                value += load(shift, c, count)
            store(y, at, count, value + load(y, at, count) if add else value)
