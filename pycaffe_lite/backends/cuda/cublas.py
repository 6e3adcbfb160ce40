"""Matrix products through cuBLAS itself. CuPy's own cannot be recorded, nor add to their result."""

import os
from threading import Lock
from typing import Any

import numpy as np

from pycaffe_lite.backends.arrays import Array, ArrayModule

_WORKSPACE_BYTES = 2**25
_FACTORS = np.array([0, 1], np.float32)
_ZERO, _ONE = (_FACTORS[i:].ctypes.data for i in range(2))


def allows_tf32() -> bool:
    return os.environ.get("CUPY_TF32", "0") not in ("", "0")


class Cublas:
    """`library` is `nvmath.bindings.cublas`."""

    def __init__(self, xp: ArrayModule, library: Any) -> None:
        self._xp, self._library = xp, library
        self._handle, self._lock = library.create(), Lock()
        if allows_tf32():
            library.set_math_mode(self._handle, library.Math.TF32_TENSOR_OP_MATH)

    def multiply(self, a: Array, b: Array, out: Array, *, add: bool = False) -> None:
        """out = a b, or out += a b. If `out` is a stack of matrices, either factor may be one."""
        if not (a.size and b.size):
            if not add:
                out.fill(0)
        elif _first(out).flags.c_contiguous:
            self._multiply(a, b, out, add)
        elif _first(out).flags.f_contiguous:
            self._multiply(b.swapaxes(-1, -2), a.swapaxes(-1, -2), out.swapaxes(-1, -2), add)
        else:
            self._multiply(a, b, result := out.copy(), add)
            out[...] = result

    def _multiply(self, a: Array, b: Array, out: Array, add: bool) -> None:
        """cuBLAS stores by columns, so it sees each matrix transposed, and computes bᵀ aᵀ."""
        a, b = (x if _is_plain(_first(x)) else x.copy() for x in (a, b))
        transposed = [int(not _first(x).flags.c_contiguous) for x in (b, a)]
        sizes = out.shape[-1], out.shape[-2], a.shape[-1]
        stacked, library = out.ndim == 3, self._library
        b_at, a_at, out_at = (_place(x)[: 2 + stacked] for x in (b, a, out))
        arguments = *transposed, *sizes, _ONE, *b_at, *a_at, _ONE if add else _ZERO, *out_at
        workspace = self._xp.empty(_WORKSPACE_BYTES, np.uint8)
        with self._lock:
            library.set_stream(self._handle, self._xp.cuda.get_current_stream().ptr)
            library.set_workspace(self._handle, workspace.data.ptr, workspace.size)
            if stacked:
                library.sgemm_strided_batched(self._handle, *arguments, len(out))
            else:
                library.sgemm(self._handle, *arguments)


def _first(x: Array) -> Array:
    return x[0] if x.ndim == 3 else x


def _is_plain(matrix: Array) -> bool:
    return bool(matrix.flags.c_contiguous or matrix.flags.f_contiguous)


def _place(x: Array) -> tuple[int, int, int]:
    """Its address, the length of a stored line, and the distance to a stack's next matrix."""
    line = x.shape[-1 if _first(x).flags.c_contiguous else -2]
    return x.data.ptr, line, x.strides[0] // x.itemsize if x.ndim == 3 else 0
