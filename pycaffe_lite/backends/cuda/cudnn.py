"""Convolution through cuDNN's C interface, of which CuPy no longer has a binding."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_float, c_int, c_size_t, c_void_p
from functools import lru_cache, partial
from threading import Lock
from typing import Any, NamedTuple
from weakref import finalize

from pycaffe_lite.backends.arrays import Array, ArrayModule, Shape
from pycaffe_lite.backends.cuda.cublas import allows_tf32
from pycaffe_lite.backends.window import Window
from pycaffe_lite.errors import DeviceError

_FLOAT, _NCHW, _CROSS_CORRELATION, _TF32_MATH, _FLOAT32_MATH = 0, 0, 1, 0, 3
_MOST_WORKSPACE_BYTES = 2**30
_ZERO, _ONE = c_float(0), c_float(1)


class Product(NamedTuple):
    """One of a convolution's three. `operands` are places in (x, w, y); the last is the result."""

    name: str
    operands: tuple[int, int, int]
    algorithms: tuple[int, ...]
    """Those that multiply directly and add in a fixed order. FFT and Winograd's method would turn
    exact zeros and ties into noise."""
    adds: bool = False


FORWARD = Product("Forward", (0, 1, 2), (0, 1, 2))
INPUT_GRAD = Product("BackwardData", (1, 2, 0), (1,))
WEIGHT_GRAD = Product("BackwardFilter", (0, 2, 1), (1,), adds=True)


def _loses_to_im2col(product: Product, x: Shape, w: Shape, window: Window) -> bool:
    """As timed on an H100, on ResNet-50's layers."""
    if product is FORWARD or allows_tf32() or x[1] != w[1]:
        return False
    return product is WEIGHT_GRAD or max(window.stride) > 1


class _Candidate(ctypes.Structure):
    _fields_ = (
        *(("algorithm", c_int), ("status", c_int), ("time", c_float), ("workspace", c_size_t)),
        *(("is_deterministic", c_int), ("math", c_int), ("reserved", c_int * 3)),
    )


class Cudnn:
    def __init__(self, xp: ArrayModule, library: ctypes.CDLL) -> None:
        self._xp, self._library, self._lock = xp, library, Lock()
        library.cudnnGetErrorString.restype = ctypes.c_char_p
        self._call("Create", byref(handle := c_void_p()))
        self._handle = handle
        self._plan = lru_cache(maxsize=1024)(self._make_plan)

    def run(self, product: Product, x: Array, w: Array, y: Array, window: Window) -> bool:
        """Takes contiguous arrays. Returns False if it has no fitting algorithm."""
        with self._lock:
            if not (plan := self._plan(product, x.shape, w.shape, y.shape, window)):
                return False
            (first, second, result), convolution, chosen = plan
            a, b, out = (c_void_p((x, w, y)[i].data.ptr) for i in product.operands)
            workspace = self._xp.empty(chosen.workspace, "uint8")
            self._call("SetStream", self._handle, c_void_p(self._xp.cuda.get_current_stream().ptr))
            self._call(
                f"Convolution{product.name}",
                *(self._handle, byref(_ONE), first, a, second, b, convolution, chosen.algorithm),
                *(c_void_p(workspace.data.ptr), c_size_t(workspace.size)),
                *(byref(_ONE if product.adds else _ZERO), result, out),
            )
        return True

    def _make_plan(self, product: Product, x: Shape, w: Shape, y: Shape, window: Window) -> Any:
        """Follows cuDNN's own ranking. Timing the candidates would let two runs differ."""
        if _loses_to_im2col(product, x, w, window):
            return None
        convolution = self._describe(
            "Convolution",
            "SetConvolutionNdDescriptor",
            *(len(window.pad), *map(_ints, (window.pad, window.stride, window.dilation))),
            *(_CROSS_CORRELATION, _FLOAT),
        )
        self._call("SetConvolutionGroupCount", convolution, x[1] // w[1])
        self._call(
            "SetConvolutionMathType", convolution, _TF32_MATH if allows_tf32() else _FLOAT32_MATH
        )
        tensor = partial(self._describe, "Tensor", "SetTensorNdDescriptorEx", _NCHW, _FLOAT, len(x))
        filters = self._describe("Filter", "SetFilterNdDescriptor", _FLOAT, _NCHW, len(w), _ints(w))
        described = tensor(_ints(x)), filters, tensor(_ints(y))
        first, second, result = operands = [described[i] for i in product.operands]
        ranked, count = (_Candidate * 16)(), c_int()
        rank = getattr(self._library, f"cudnnGetConvolution{product.name}Algorithm_v7")
        if rank(
            self._handle, first, second, convolution, result, len(ranked), byref(count), ranked
        ):
            return None
        for candidate in ranked[: count.value]:
            is_usable = not candidate.status and candidate.workspace <= _MOST_WORKSPACE_BYTES
            if (
                is_usable
                and candidate.is_deterministic
                and candidate.algorithm in product.algorithms
            ):
                return operands, convolution, candidate
        return None

    def _describe(self, kind: str, setter: str, *settings: object) -> c_void_p:
        self._call(f"Create{kind}Descriptor", byref(descriptor := c_void_p()))
        destroy = getattr(self._library, f"cudnnDestroy{kind}Descriptor")
        finalize(descriptor, destroy, c_void_p(descriptor.value))
        self._call(setter, descriptor, *settings)
        return descriptor

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, f"cudnn{name}")(*arguments):
            reason = self._library.cudnnGetErrorString(status).decode()
            raise DeviceError(f"cudnn{name} failed with {reason}")


def _ints(values: Sequence[int]) -> Any:
    return (c_int * len(values))(*values)
