"""Turning rows into columns, a square of registers at a time."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.jit import helper, intrinsic
from pycaffe_lite.backends.cpu.simd import ALIGNMENT, LANES, REGISTER, address, peek


def _swap_corners(builder: Any, lines: list[Any], side: int) -> list[Any]:
    """In each square of twice `side`, trades the top right quarter for the bottom left."""

    def line(i: int) -> Any:
        first = i & side
        picks = [j + first + (LANES - side if j & side else 0) for j in range(LANES)]
        mask = ir.VectorType(ir.IntType(32), LANES)(picks)
        return builder.shuffle_vector(lines[i - first], lines[i - first + side], mask)

    return [line(i) for i in range(LANES)]


@intrinsic
def _square(
    _: Any, source: Any, reads: Any, target: Any, writes: Any, i: Any, j: Any, add: Any
) -> Any:
    """`transpose` for LANES values of i and of j."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def lines(side: int, first: Any, along: Any) -> list[Any]:
            array, table = ((signature.args[k], args[k]) for k in (side, side + 1))
            entries = (
                address(context, builder, *table, first, first.type(k)) for k in range(LANES)
            )
            starts = (address(context, builder, *array, along, builder.load(e)) for e in entries)
            return [builder.bitcast(start, REGISTER.as_pointer()) for start in starts]

        i, j, adds = args[4:]
        values = [builder.load(line, align=ALIGNMENT) for line in lines(0, i, j)]
        for stage in range(LANES.bit_length() - 1):
            values = _swap_corners(builder, values, 1 << stage)
        results = list(zip(values, lines(2, j, i), strict=True))
        with builder.if_else(adds) as (adding, setting):
            with adding:
                for value, line in results:
                    total = builder.fadd(value, builder.load(line, align=ALIGNMENT))
                    builder.store(total, line, align=ALIGNMENT)
            with setting:
                for value, line in results:
                    builder.store(value, line, align=ALIGNMENT)

    return types.void(source, reads, target, writes, types.intp, types.intp, types.boolean), emit


@helper
def transpose(
    source: Array, reads: Array, target: Array, writes: Array, add: bool | np.bool_
) -> None:
    """target[writes[j] + i] = source[reads[i] + j], for every i and j."""
    whole = len(reads) // LANES * LANES
    for first in range(0, len(writes), LANES):
        end = min(first + LANES, len(writes))
        squared = whole if end - first == LANES else 0
        for i in range(0, squared, LANES):
            _square(source, reads, target, writes, i, first, add)
        for i in range(squared, len(reads)):
            start = peek(reads, 0, i)
            for j in range(first, end):
                item, at = peek(source, start, j), np.uint64(peek(writes, 0, j) + i)
                target[at] = item + target[at] if add else item
