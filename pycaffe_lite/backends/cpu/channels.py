"""Per-channel sums and scalings on channels-last arrays. Each thread owns a run of positions."""

import numpy as np

from pycaffe_lite.backends.arrays import Array, is_channels_last
from pycaffe_lite.backends.cpu.simd import LANES, load, store, zeros
from pycaffe_lite.backends.cpu.team import parallel, parts_for, share
from pycaffe_lite.backends.cpu.workspace import ABSENT, flat, scratch
from pycaffe_lite.backends.reference import Backend

# Sums run in float32 over this many positions; those partial sums are added in float64.
_BLOCK = 128


class TunedChannels(Backend):
    def channel_sums(self, x: Array, times: Array | None = None) -> Array:
        if not (x.size and is_channels_last(x) and (times is None or is_channels_last(times))):
            return super().channel_sums(x, times)
        channels = x.shape[1]
        blocks = -(-x.size // (channels * _BLOCK))
        sums = scratch("sums", blocks * channels)
        _block_sums(parts_for(x.size), flat(x), _or_absent(times), sums, channels)
        return sums.reshape(blocks, channels).sum(axis=0, dtype=np.float64).astype(np.float32)

    def channel_affine(
        self,
        x: Array,
        y: Array,
        *,
        scale: Array | None = None,
        shift: Array | None = None,
        add: bool = False,
    ) -> None:
        if x.size and is_channels_last(x) and is_channels_last(y):
            terms = (_or_absent(scale), _or_absent(shift), add)
            _affine(parts_for(x.size), flat(x), flat(y), *terms, x.shape[1])
        else:
            super().channel_affine(x, y, scale=scale, shift=shift, add=add)


def _or_absent(array: Array | None) -> Array:
    return ABSENT if array is None else flat(array)


@parallel
def _block_sums(part: int, parts: int, x: Array, times: Array, sums: Array, channels: int) -> None:
    span = _BLOCK * channels
    for block in range(*share(len(sums) // channels, part, parts)):
        for c in range(0, channels, LANES):
            total = zeros(1)
            for at in range(block * span + c, min((block + 1) * span, len(x)), channels):
                term = load(x, at, channels - c)
                total += term * load(times, at, channels - c) if len(times) else term
            store(sums, block * channels + c, channels - c, total)


@parallel
def _affine(
    part: int, parts: int, x: Array, y: Array, scale: Array, shift: Array, add: bool, channels: int
) -> None:
    for position in range(*share(len(x) // channels, part, parts)):
        for c in range(0, channels, LANES):
            at, count = position * channels + c, channels - c
            value = load(x, at, count)
            if len(scale):
                value *= load(scale, c, count)
            if len(shift):
                value += load(shift, c, count)
            store(y, at, count, value + load(y, at, count) if add else value)
