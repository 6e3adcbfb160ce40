"""Kernels on arrays, and the choice of which set runs.

As in Caffe, the choice holds for the whole process and may change while nets exist.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import numpy as np

from pycaffe_lite.backends.cuda.opening import gpu_backend
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.errors import DeviceError, not_one_of

CPU_BACKENDS = ("cpu", "numpy")

_selected: Backend | None = None
_cpu_backend = "cpu"
_device = 0
_override: ContextVar[Backend | None] = ContextVar("override", default=None)


def current() -> Backend:
    return _override.get() or _selected or cpu_backend(_cpu_backend)


@contextmanager
def using(backend: Backend) -> Iterator[None]:
    """Overrides the process's choice, for this thread alone."""
    token = _override.set(backend)
    try:
        yield
    finally:
        _override.reset(token)


@cache
def cpu_backend(name: str) -> Backend:
    if name == "numpy":
        return Backend(np)
    from pycaffe_lite.backends.cpu import TunedBackend  # Numba is slow to import.

    return TunedBackend(np)


def set_cpu_backend(name: str) -> None:
    """Chooses the CPU's kernels: "cpu", the tuned default, or "numpy", the plain reference."""
    global _cpu_backend
    if name not in CPU_BACKENDS:
        raise DeviceError(not_one_of("the backend", name, CPU_BACKENDS))
    _cpu_backend = name


def set_mode_cpu() -> None:
    global _selected
    _selected = None


def set_mode_gpu() -> None:
    """Computes through CuPy from now on. Raises DeviceError if there is no usable GPU."""
    global _selected
    _selected = gpu_backend(_device)


def set_device(device: int) -> None:
    """Chooses the GPU that GPU mode uses."""
    global _device, _selected
    if _selected is not None:
        _selected = gpu_backend(device)
    _device = device
