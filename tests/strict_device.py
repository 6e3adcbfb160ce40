"""A stand-in for CuPy: NumPy underneath, but it refuses what CuPy 14 refuses or leaves undefined.

Host and device arrays never mix implicitly, and `watching` records what passes between them.
A graph repeats the calls that were made during its capture, on the same arrays.
"""

from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace

import numpy as np

from tests import cuda_on_cpu

MISSING = {
    *("block", "errstate", "geomspace", "insert", "matvec", "nanpercentile", "nanquantile"),
    *("ndenumerate", "nditer", "spacing", "unstack", "vecdot", "vecmat", "ctypes", "setflags"),
}
MISSING_OPTIONS = {"where", "initial", "subok", "stable"}
PRODUCTS = {"dot", "einsum", "matmul", "tensordot"}
WAITING = {
    *("argwhere", "array_equal", "bincount", "compress", "flatnonzero", "item", "nonzero"),
    *("tobytes", "tolist", "unique"),
}
"""The host has to read something back to make their results."""


@dataclass
class Traffic:
    """The number of elements in each transfer. A download also makes the host wait."""

    uploads: list = field(default_factory=list)
    downloads: list = field(default_factory=list)


_watchers = []


@contextmanager
def watching():
    _watchers.append(traffic := Traffic())
    try:
        yield traffic
    finally:
        _watchers.pop()


class Stream(nullcontext):
    """The calls run as they are captured, since later ones need their results' shapes."""

    ptr, captured = 0, None

    def __init__(self, non_blocking=False):
        super().__init__(self)

    def begin_capture(self):
        Stream.captured = []

    def end_capture(self):
        calls, Stream.captured = Stream.captured, None
        return Graph(calls)


class Graph:
    def __init__(self, calls):
        self._calls, self._is_ahead = calls, True

    def launch(self):
        for call, result in () if self._is_ahead else self._calls:
            again = call()
            if isinstance(result, np.ndarray) and not np.may_share_memory(result, again):
                result[...] = again
        self._is_ahead = False


def launch(call):
    """Every computation on the device goes through here."""
    result = call()
    result = np.asarray(result) if isinstance(result, np.generic) else result
    if Stream.captured is not None:
        Stream.captured.append((call, result))
    return result


def record(direction, size=1):
    if Stream.captured is not None:
        raise RuntimeError(f"there can be no {direction} during a capture")
    for traffic in _watchers:
        getattr(traffic, direction).append(size)


def unwrap(value):
    if isinstance(value, DeviceArray):
        return value._array
    if isinstance(value, np.ndarray):
        raise TypeError("a host array was given to the device")
    if isinstance(value, tuple | list):
        return type(value)(map(unwrap, value))
    return value


def wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        return DeviceArray(np.asarray(value))
    if isinstance(value, tuple | list):
        return type(value)(map(wrap, value))
    return value


def on_device(function):
    name = function.__name__

    def call(*args, **kwargs):
        if name in MISSING or MISSING_OPTIONS & kwargs.keys():
            raise TypeError(f"CuPy has no {name} with options {list(kwargs)}")
        if isinstance(function, np.ufunc) and any(isinstance(arg, list | tuple) for arg in args):
            raise TypeError(f"CuPy's {name} takes no list")
        if name in WAITING:
            record("downloads")
        if name in PRODUCTS and Stream.captured is not None:
            raise NotImplementedError("CuPy does not call cuBLAS during a capture")
        return wrap(
            launch(partial(compute, unwrap(args), {k: unwrap(v) for k, v in kwargs.items()}))
        )

    def compute(args, kwargs):
        result = function(*args, **kwargs)
        if name in ("empty", "empty_like") and result.dtype.kind == "f":
            result.fill(np.nan)  # CuPy's pool hands out used memory.
        return result

    if isinstance(function, np.ufunc):
        call.at = on_device(function.at)
    return call


def plain_index(index):
    """With a trailing ellipsis, so that one element is a view, as it is in CuPy."""
    parts = unwrap(index if isinstance(index, tuple) else (index,))
    if any(getattr(part, "dtype", None) == np.bool_ for part in parts):
        record("downloads")
    return parts if any(part is ... for part in parts) else (*parts, ...)


class DeviceArray(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, array):
        self._array = array

    @property
    def data(self):
        return SimpleNamespace(ptr=self._array.ctypes.data)

    def get(self):
        record("downloads", self.size)
        return self._array.copy()

    def __array__(self, *args, **kwargs):
        raise TypeError("a device array was given to the host; use .get()")

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        return on_device(ufunc if method == "__call__" else getattr(ufunc, method))(*args, **kwargs)

    def __getattr__(self, name):
        if name.startswith("__") or name in MISSING:
            raise AttributeError(name)
        member = getattr(self._array, name)
        return on_device(member) if callable(member) else wrap(member)

    def __getitem__(self, index):
        return wrap(launch(partial(self._array.__getitem__, plain_index(index))))

    def __setitem__(self, index, value):
        parts, value = plain_index(index), unwrap(value)
        launch(partial(self._array.__setitem__, parts, value))
        if any(isinstance(part, np.ndarray | list) for part in parts):
            stored = self._array[parts]
            wanted = np.broadcast_to(value, stored.shape).astype(stored.dtype)
            if not np.array_equal(stored, wanted, equal_nan=True):
                raise ValueError("of several values for one place, CuPy may store any")

    def __len__(self):
        return len(self._array)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())


class RawModule(cuda_on_cpu.RawModule):
    def get_function(self, name):
        kernel = super().get_function(name)
        return lambda *args: launch(partial(kernel, *args))


class DeviceModule:
    __version__ = "14.1.0"
    RawModule = RawModule
    cuda = SimpleNamespace(
        runtime=SimpleNamespace(deviceSynchronize=lambda: None),
        Stream=Stream,
        get_current_stream=Stream,
        MemoryPool=lambda allocator: SimpleNamespace(malloc=allocator),
        using_allocator=nullcontext,
    )

    @staticmethod
    def asarray(values, dtype=None):
        if isinstance(values, DeviceArray):
            return DeviceArray(np.asarray(values._array, dtype))
        record("uploads", np.size(values))
        return DeviceArray(np.array(values, dtype))

    def __getattr__(self, name):
        member = getattr(np, name)
        return on_device(member) if callable(member) and not isinstance(member, type) else member


xp = DeviceModule()
