"""The GPU backend, on a real card or on the stand-ins for its libraries."""

from copy import copy
from functools import partial

from pycaffe_lite.backends.cuda import CudaBackend
from pycaffe_lite.backends.cuda.opening import gpu_backend
from pycaffe_lite.backends.reference import Backend
from tests import cublas_on_cpu, strict_device


def stand_in():
    return CudaBackend(strict_device.xp, cublas_on_cpu)


def real():
    """A copy, so that a test may change it."""
    return copy(gpu_backend(0))


def with_caffes_masks(ops):
    """Nets with Dropout can be compared with real Caffe only if they draw as its CPU mode does."""
    ops.draw_dropout = partial(Backend.draw_dropout, ops)
    return ops
