"""Starting a GPU, or saying in one line why it cannot be used."""

from contextlib import suppress
from ctypes import CDLL
from functools import cache
from importlib import import_module
from typing import Any

from pycaffe_lite.backends.cuda import CudaBackend
from pycaffe_lite.errors import DeviceError

_OLDEST_CUPY = (14, 1)
_OLDEST_CARD_OF_CUDA_13 = 75
_EXTRAS = "the cuda12 and cuda13 extras add it"


def gpu_backend(device: int) -> CudaBackend:
    """Also makes it this thread's GPU."""
    cupy, cublas = _import("cupy", "CuPy"), _import("nvmath.bindings.cublas", "nvmath-python")
    if tuple(map(int, cupy.__version__.split(".")[:2])) < _OLDEST_CUPY:
        raise DeviceError(f"no usable GPU: CuPy is {cupy.__version__}, and 14.1 or later is needed")
    try:
        (card := cupy.cuda.Device(device)).use()
        _check_age(cupy, card)
        return _started(cupy, cublas, device)
    except Exception as error:  # NVIDIA's libraries raise errors with no other base in common.
        raise DeviceError(f"no usable GPU {device}: {_one_line(error)}") from error


def gpu_count() -> int:
    """Opens none if it can help it: each rank would take up memory on the first."""
    with suppress(Exception):
        if count := import_module("cupy").cuda.runtime.getDeviceCount():
            return int(count)
    return int(gpu_backend(0).xp.cuda.runtime.getDeviceCount())  # This names the cause.


@cache
def _started(cupy: Any, cublas: Any, device: int) -> CudaBackend:
    """Uses the compiler, cuBLAS and CuPy's own kernels, so that none fails later in a run."""
    backend, one = CudaBackend(cupy, cublas, _cudnn()), cupy.ones((1, 1), "float32")
    backend.gemm(one, one, out=(product := cupy.empty_like(one)))
    product.sum().get()
    return backend


def _cudnn() -> CDLL | None:
    """Without it, convolutions are only slower."""
    pathfinder = import_module("cuda.pathfinder")
    try:
        return CDLL(pathfinder.load_nvidia_dynamic_lib("cudnn").abs_path)
    except pathfinder.DynamicLibNotFoundError:
        return None


def _import(module: str, package: str) -> Any:
    try:
        return import_module(module)
    except Exception as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == module.split(".")[0]
        fault = f"is not installed ({_EXTRAS})" if absent else f"fails to load: {_one_line(error)}"
        raise DeviceError(f"no usable GPU: {package} {fault}") from error


def _check_age(cupy: Any, card: Any) -> None:
    capability, version = int(card.compute_capability), cupy.cuda.runtime.runtimeGetVersion()
    if version >= 13000 and capability < _OLDEST_CARD_OF_CUDA_13:
        raise DeviceError(
            f"CUDA {version // 1000} does not support its compute capability "
            f"{capability / 10:.1f}; install the cuda12 extra in place of cuda13"
        )


def _one_line(error: BaseException) -> str:
    """CuPy wraps an import's failure in a page of advice, so the cause says it better."""
    cause = error.__cause__ or error
    return next(filter(None, map(str.strip, str(cause).splitlines())), type(cause).__name__)
