"""A fully connected layer on one item, which waits for its weights to come from memory.

After a ReLU about half of the inputs are 0, and their weights need not be read at all.
"""

import numpy as np

from pycaffe_lite.backends.arrays import Array, aligned_zeros
from pycaffe_lite.backends.cpu.copying import clear, copy_slice
from pycaffe_lite.backends.cpu.finishing import Finish, store_finished
from pycaffe_lite.backends.cpu.simd import LANES, load, multiply_add, store, whole_vectors
from pycaffe_lite.backends.cpu.team import Part, parallel, parts_for, vector_share
from pycaffe_lite.backends.cpu.workspace import flat, scratch


def pack(w: Array) -> tuple[Array, Array]:
    """A row for each input, and whether it may be skipped: 0 · ∞ must still give NaN."""
    outputs, inputs = w.shape
    rows = aligned_zeros(inputs * whole_vectors(outputs), np.float32).reshape(inputs, -1)
    copy_slice(w.T, rows[:, :outputs])
    return rows, np.isfinite(rows.sum(axis=1))


def unpack(packed: tuple[Array, Array], w: Array) -> None:
    copy_slice(packed[0][:, : len(w)], w.T)


def multiply(x: Array, packed: tuple[Array, Array], y: Array, finish: Finish) -> None:
    parts = parts_for(x.size * y.size)
    picks = scratch("sums", parts * x.size, np.int32).reshape(parts, -1)
    _multiply(parts, flat(x), *packed, flat(y), finish, picks)


@parallel
def _multiply(
    part: Part, x: Array, rows: Array, skippable: Array, y: Array, finish: Finish, picks: Array
) -> None:
    own, count = picks[part[0]], 0
    for k in range(len(x)):
        own[count] = k
        count += (x[k] != 0) | (not skippable[k])
    (first, end), pitch, whole = vector_share(len(y), part), rows.shape[1], count // 4 * 4
    clear(y, first, end)
    for i in range(0, whole, 4):
        k0, k1, k2, k3 = own[i], own[i + 1], own[i + 2], own[i + 3]
        x0, x1, x2, x3 = x[k0], x[k1], x[k2], x[k3]
        for c in range(first, end, LANES):
            total = x0 * load(rows, k0 * pitch + c, LANES)
            total = multiply_add(x1, load(rows, k1 * pitch + c, LANES), total)
            total = multiply_add(x2, load(rows, k2 * pitch + c, LANES), total)
            total = multiply_add(x3, load(rows, k3 * pitch + c, LANES), total)
            store(y, c, end - c, total + load(y, c, end - c))
    for c in range(first, end, LANES):
        total = load(y, c, end - c)
        for i in range(whole, count):
            total = multiply_add(x[own[i]], load(rows, own[i] * pitch + c, LANES), total)
        store_finished(y, c, end - c, total, finish, c)
