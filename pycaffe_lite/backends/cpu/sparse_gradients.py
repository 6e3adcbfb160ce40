"""A convolution's two gradients where most of dy is zeros, as it is ahead of max pooling.

Each nonzero of dy links a filter with a window. Either gradient adds up one side, times dy, into
the other. A window is read as a list of vectors, and the filters are laid out to match.
"""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.copying import (
    channels_last_input,
    clear,
    padded_input,
    padded_sums,
)
from pycaffe_lite.backends.cpu.jit import helper, inlined, keep_loops_rolled
from pycaffe_lite.backends.cpu.loops import Layout, layout, offsets, windows
from pycaffe_lite.backends.cpu.remembering import remembered
from pycaffe_lite.backends.cpu.simd import LANES, load, multiply_add, peek, store, zeros
from pycaffe_lite.backends.cpu.team import Part, parallel, parts_for, share
from pycaffe_lite.backends.cpu.workspace import flat, scratch
from pycaffe_lite.backends.threads import get_num_threads
from pycaffe_lite.backends.window import Window

_VECTORS = 8
"""A piece of a window or a filter has so many, and its sums stay in registers."""
_PIECE = _VECTORS * LANES
_BLOCK = 128
"""The positions whose nonzeros are listed at once."""
_SMALLEST_FILTER = 128


class _Side(NamedTuple):
    starts: Array
    """Of each window, or each filter."""
    vectors: Array
    """(piece, vector): where it lies from such a start."""


def pay(w: Array, dy: Array, window: Window, groups: int) -> bool:
    """Winograd's method is as fast for 3 × 3 kernels, and small filters leave too much listing."""
    has_long_runs = w.ndim > 2 and w.shape[1] * w.shape[-1] >= LANES
    is_large = prod(window.kernel) > 9 and w[0].size >= _SMALLEST_FILTER
    is_plain = has_long_runs and groups == window.dilation[-1] == 1
    return is_plain and is_large and len(dy) >= get_num_threads()


def input_grad(dy: Array, w: Array, dx: Array, window: Window) -> None:
    dy = channels_last_input("output", dy)
    with padded_sums(dx, window, dy.shape[2:]) as sums:
        places, filters, order = _tables(layout(sums), layout(dy), window)
        pieces = scratch("weights", len(w) * order.size)
        _lay_out(parts_for(w.size), w.reshape(len(w), -1), order, pieces)
        _run(dy, pieces, flat(sums).reshape(1, -1), places, filters, into_filters=False)


def weight_grad(x: Array, dy: Array, dw: Array, window: Window) -> None:
    x = channels_last_input("input", padded_input(x, window, dy.shape[2:]))
    dy = channels_last_input("output", dy)
    places, filters, order = _tables(layout(x), layout(dy), window)
    sums = scratch("weights", _parts(dy) * len(dw) * order.size).reshape(_parts(dy), -1)
    _run(dy, flat(x), sums, places, filters, into_filters=True)
    _add_back(parts_for(dw.size), sums, order, dw.reshape(len(dw), -1))


def _parts(dy: Array) -> int:
    return min(len(dy), parts_for(dy.size))


def _run(
    dy: Array, source: Array, targets: Array, places: _Side, filters: _Side, into_filters: bool
) -> None:
    parts, room = _parts(dy), (_BLOCK + 1) * (dy.shape[1] + 1)
    keys = scratch("sums", 4 * parts * room, np.int64).reshape(parts, 2, room)
    values = scratch("product", parts * room).reshape(parts, room)
    sides = tuple(places), tuple(filters)
    _add_up(parts, flat(dy), len(dy), source, targets, sides, into_filters, keys, values)


@remembered
def _tables(x: Layout, dy: Layout, window: Window) -> tuple[_Side, _Side, Array]:
    """The windows; the filters; and (piece, lane): which of a filter's weights that is, or −1."""
    walk, channels, filters = windows(x, 1, window, dy), x[0][1], dy[0][1]
    run, taps = window.kernel[-1] * channels, prod(window.kernel)
    weights = np.arange(channels * taps).reshape(channels, taps).T.reshape(-1, run)
    # A run's last vector ends with it, and so repeats some lanes of the one before.
    whole = np.arange(0, run, LANES)
    firsts = np.minimum(whole, run - LANES)
    lanes = firsts[:, None] + np.arange(LANES)
    taken = np.where(lanes >= whole[:, None], weights[:, lanes], -1).ravel()
    vectors = (offsets(walk.taps[:-1])[:, None] + firsts).ravel()
    order = np.pad(taken, (0, -len(taken) % _PIECE), constant_values=-1).reshape(-1, _PIECE)
    vectors = np.pad(vectors, (0, -len(vectors) % _VECTORS)).reshape(-1, _VECTORS)
    in_filters = offsets([(len(order), filters * _PIECE), (_VECTORS, LANES)])
    return (
        _Side(offsets(walk.positions), vectors),
        _Side(offsets([(filters, _PIECE)]), in_filters.reshape(vectors.shape)),
        order,
    )


@parallel
def _lay_out(part: Part, w: Array, order: Array, pieces: Array) -> None:
    keep_loops_rolled()
    for f in range(*share(len(w), part)):
        for piece in range(len(order)):
            own = pieces[(piece * len(w) + f) * _PIECE :]
            for lane in range(_PIECE):
                own[lane] = w[f, order[piece, lane]] if order[piece, lane] >= 0 else 0


@parallel
def _add_back(part: Part, sums: Array, order: Array, dw: Array) -> None:
    keep_loops_rolled()
    for f in range(*share(len(dw), part)):
        for each in range(len(sums)):
            for piece in range(len(order)):
                own = sums[each, (piece * len(dw) + f) * _PIECE :]
                for lane in range(_PIECE):
                    if order[piece, lane] >= 0:
                        dw[f, order[piece, lane]] += own[lane]


@parallel
def _add_up(
    part: Part,
    dy: Array,
    images: int,
    source: Array,
    targets: Array,
    sides: Any,
    into_filters: bool,
    all_keys: Array,
    all_values: Array,
) -> None:
    """Threads own images. For the filters, each has sums of its own."""
    keep_loops_rolled()
    (places, in_windows), (filters, in_filters) = sides
    target, values = targets[part[0] if into_filters else 0], all_values[part[0]]
    keys, ends = all_keys[part[0], 0], all_keys[part[0], 1]
    if into_filters:
        clear(target, 0, len(target))
    first, end = share(images, part)
    first, end = first * len(places) // images, end * len(places) // images
    for start in range(first, end, _BLOCK):
        block = places[start : min(start + _BLOCK, end)]
        rows, terms = (filters, block) if into_filters else (block, filters)
        steps = (1, len(filters)) if into_filters else (len(filters), 1)
        reads, writes = (in_windows, in_filters) if into_filters else (in_filters, in_windows)
        _list_nonzeros(dy[start * len(filters) :], steps, len(rows), terms, keys, values, ends)
        for piece in range(len(reads)):
            _add_piece(source, reads[piece], keys, values, ends, target, rows, writes[piece])


@helper
def _list_nonzeros(
    dy: Array, steps: Any, rows: int, terms: Array, keys: Array, values: Array, ends: Array
) -> None:
    count = np.uint64(0)
    for row in range(rows):
        for term in range(len(terms)):
            value = peek(dy, row * steps[0], term * steps[1])
            keys[count], values[count] = peek(terms, 0, term), value
            count += np.uint64(value != 0)  # A branch would be guessed wrongly too often.
        ends[row] = count


@inlined
def _add_to(target: Array, at: int, sums: Any) -> None:
    store(target, at, LANES, load(target, at, LANES) + sums)


@helper
def _add_piece(
    source: Array,
    reads: Array,
    keys: Array,
    values: Array,
    ends: Array,
    target: Array,
    rows: Array,
    writes: Array,
) -> None:
    keep_loops_rolled()
    v0, v1, v2, v3 = source[reads[0] :], source[reads[1] :], source[reads[2] :], source[reads[3] :]
    v4, v5, v6, v7 = source[reads[4] :], source[reads[5] :], source[reads[6] :], source[reads[7] :]
    end = 0
    for row in range(len(rows)):
        sum0 = sum1 = sum2 = sum3 = sum4 = sum5 = sum6 = sum7 = zeros(1)
        first, end = end, ends[row]
        for i in range(first, end):
            at, value = peek(keys, 0, i), peek(values, 0, i)
            sum0 = multiply_add(value, load(v0, at, LANES), sum0)
            sum1 = multiply_add(value, load(v1, at, LANES), sum1)
            sum2 = multiply_add(value, load(v2, at, LANES), sum2)
            sum3 = multiply_add(value, load(v3, at, LANES), sum3)
            sum4 = multiply_add(value, load(v4, at, LANES), sum4)
            sum5 = multiply_add(value, load(v5, at, LANES), sum5)
            sum6 = multiply_add(value, load(v6, at, LANES), sum6)
            sum7 = multiply_add(value, load(v7, at, LANES), sum7)
        to = rows[row]
        _add_to(target, to + writes[0], sum0)
        _add_to(target, to + writes[1], sum1)
        _add_to(target, to + writes[2], sum2)
        _add_to(target, to + writes[3], sum3)
        _add_to(target, to + writes[4], sum4)
        _add_to(target, to + writes[5], sum5)
        _add_to(target, to + writes[6], sum6)
        _add_to(target, to + writes[7], sum7)
