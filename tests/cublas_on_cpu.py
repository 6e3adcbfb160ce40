"""A stand-in for `nvmath.bindings.cublas`, which works on raw addresses as the library does."""

import ctypes
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tests.strict_device import launch


def create():
    return 1


def set_stream(handle, stream):
    """There is only one."""


def set_workspace(handle, address, size):
    """It needs none."""


def sgemm(handle, flip_a, flip_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
    operands = alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0
    sgemm_strided_batched(handle, flip_a, flip_b, m, n, k, *operands, 1)


def sgemm_strided_batched(handle, flip_a, flip_b, m, n, k, alpha, *operands):
    a, b, beta, c, count = operands[:3], operands[3:6], operands[6], operands[7:10], operands[10]
    a = stack(*a, count, k, m).swapaxes(1, 2) if flip_a else stack(*a, count, m, k)
    b = stack(*b, count, n, k).swapaxes(1, 2) if flip_b else stack(*b, count, k, n)
    alpha, beta = (ctypes.c_float.from_address(address).value for address in (alpha, beta))
    launch(partial(multiply, alpha, a, b, beta, stack(*c, count, m, n)))


def multiply(alpha, a, b, beta, c):
    c[...] = alpha * (a @ b) + (beta * c if beta else 0)


def stack(address, leading, distance, count, rows, columns):
    """Matrices that are stored by columns."""
    assert leading >= max(1, rows)
    first = np.ctypeslib.as_array((ctypes.c_float * 1).from_address(address))
    return as_strided(first, (count, rows, columns), (4 * distance, 4, 4 * leading))
