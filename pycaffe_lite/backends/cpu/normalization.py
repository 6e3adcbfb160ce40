"""Batch normalization with its scaling and ReLU, in one pass forward and two backward."""

from typing import Any

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.activations import gated
from pycaffe_lite.backends.cpu.channels import block_sums, strips, total
from pycaffe_lite.backends.cpu.jit import keep_loops_rolled
from pycaffe_lite.backends.cpu.loops import all_channels_last
from pycaffe_lite.backends.cpu.recording import plain
from pycaffe_lite.backends.cpu.simd import LANES, load, multiply_add, prefetch, store, zeros
from pycaffe_lite.backends.cpu.team import Part, parallel, parts_for, share
from pycaffe_lite.backends.cpu.workspace import ABSENT, flat, or_absent
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.reference.normalization import ScaledOutput, corrections

_NO_RELU = -1.0


class TunedNormalization(Backend):
    def normalize(
        self,
        x: Array,
        normalized: Array,
        mean: Array,
        inverse_std: Array,
        scaled: ScaledOutput | None = None,
    ) -> None:
        if all_channels_last(x, normalized, scaled and scaled.y):
            _normalize(
                parts_for(x.size), flat(x), flat(normalized), mean, inverse_std, _unpack(scaled)
            )
        else:
            super().normalize(x, normalized, mean, inverse_std, scaled)

    def normalize_grad(
        self,
        dy: Array,
        dx: Array,
        normalized: Array,
        inverse_std: Array,
        frozen: bool,
        scaled: ScaledOutput | None = None,
    ) -> tuple[Array, Array]:
        if not all_channels_last(dy, dx, normalized, scaled and scaled.y):
            return super().normalize_grad(dy, dx, normalized, inverse_std, frozen, scaled)
        y, scale, _, slope = _unpack(scaled)
        parts, arrays = parts_for(dy.size), (flat(dy), flat(normalized))
        _gate_and_sum(parts, *arrays, y, slope, blocks := block_sums(dy, kinds=2))
        sums = tuple(total(blocks))
        terms = (ABSENT, ABSENT) if frozen else plain(corrections, sums, dy, inverse_std, scaled)
        _input_grad(parts, *arrays, flat(dx), (scale, inverse_std, *terms))
        return sums


def _unpack(scaled: ScaledOutput | None) -> tuple[Any, ...]:
    if scaled is None:
        return ABSENT, ABSENT, ABSENT, _NO_RELU
    slope = _NO_RELU if scaled.slope is None else float(scaled.slope)
    return flat(scaled.y), scaled.scale, or_absent(scaled.shift), slope


@parallel
def _normalize(
    part: Part, x: Array, normalized: Array, mean: Array, inverse_std: Array, scaled: Any
) -> None:
    y, scale, shift, slope = scaled
    channels = len(mean)
    for position in range(*share(len(x) // channels, part)):
        for c in range(0, channels, LANES):
            at, lanes = position * channels + c, channels - c
            value = (load(x, at, lanes) - load(mean, c, lanes)) * load(inverse_std, c, lanes)
            store(normalized, at, lanes, value)
            if len(y):
                value *= load(scale, c, lanes)
                if len(shift):
                    value += load(shift, c, lanes)
                store(y, at, lanes, value if slope == _NO_RELU else gated(value, value, slope))


@parallel
def _gate_and_sum(
    part: Part, dy: Array, normalized: Array, y: Array, slope: float, sums: Array
) -> None:
    keep_loops_rolled()
    blocks, _, channels = sums.shape
    for block in range(*share(blocks, part)):
        first, end, strip = strips(block, channels, len(dy))
        for start in range(first, end, strip):
            for c in range(0, channels, LANES):
                lanes, along_normalized, plain = channels - c, zeros(1), zeros(1)
                for at in range(start + c, min(start + strip, end), channels):
                    prefetch(dy, at + 2 * strip)
                    prefetch(normalized, at + 2 * strip)
                    grad = load(dy, at, lanes)
                    if slope != _NO_RELU:
                        prefetch(y, at + 2 * strip)
                        grad = gated(load(y, at, lanes), grad, slope)
                        store(dy, at, lanes, grad)
                    along_normalized = multiply_add(
                        grad, load(normalized, at, lanes), along_normalized
                    )
                    plain += grad
                at = 2 * block * channels + c
                if start > first:
                    along_normalized += load(sums, at, lanes)
                    plain += load(sums, at + channels, lanes)
                store(sums, at, lanes, along_normalized)
                store(sums, at + channels, lanes, plain)


@parallel
def _input_grad(part: Part, dy: Array, normalized: Array, dx: Array, by_channel: Any) -> None:
    scale, inverse_std, along_normalized, offset = by_channel
    channels = len(inverse_std)
    for position in range(*share(len(dy) // channels, part)):
        for c in range(0, channels, LANES):
            at, lanes = position * channels + c, channels - c
            grad = load(dy, at, lanes)
            if len(scale):
                grad *= load(scale, c, lanes)
                store(dy, at, lanes, grad)
            grad *= load(inverse_std, c, lanes)
            if len(offset):
                grad += load(offset, c, lanes)
                grad = multiply_add(
                    load(normalized, at, lanes), load(along_normalized, c, lanes), grad
                )
            store(dx, at, lanes, grad)
