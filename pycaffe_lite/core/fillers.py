"""The starting values of parameters."""

from collections.abc import Callable
from math import ceil, isfinite, prod, sqrt

import numpy as np

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.core.blob import Blob
from pycaffe_lite.core.random import STREAM
from pycaffe_lite.errors import NetError, not_one_of
from pycaffe_lite.schema import messages as pb

_LARGEST = float(np.finfo(np.float32).max)


def fill(blob: Blob, filler: pb.FillerParameter) -> None:
    if filler.type not in _FILLERS:
        raise NetError(not_one_of("the filler's type", filler.type, _FILLERS))
    if filler.sparse != -1 and filler.type != "gaussian":
        raise NetError(f"only the gaussian filler can be sparse, not {filler.type}")
    if blob.count:
        blob.values.assign(_FILLERS[filler.type](blob.shape, filler))


def _constant(shape: Shape, filler: pb.FillerParameter) -> Array:
    return np.full(shape, filler.value, np.float32)


def _uniform(shape: Shape, filler: pb.FillerParameter) -> Array:
    if not (0 <= filler.max - filler.min < _LARGEST and filler.max < _LARGEST):
        raise NetError(f"the uniform filler cannot draw from min {filler.min} to max {filler.max}")
    return STREAM.uniform(prod(shape), filler.min, filler.max)


def _gaussian(shape: Shape, filler: pb.FillerParameter) -> Array:
    if not (filler.std > 0 and isfinite(filler.std)):
        raise NetError(f"the gaussian filler's std must be above 0, not {filler.std}")
    values = STREAM.gaussian(prod(shape), filler.mean, filler.std)
    if filler.sparse == -1:
        return values
    if not 0 <= filler.sparse <= _size(shape, 0):
        raise NetError(f"sparse must be from 0 to {_size(shape, 0)}, not {filler.sparse}")
    return values * STREAM.bernoulli(prod(shape), filler.sparse / _size(shape, 0))


def _positive_unitball(shape: Shape, filler: pb.FillerParameter) -> Array:
    rows = STREAM.uniform(prod(shape), 0, 1).reshape(_size(shape, 0), -1)
    return rows / rows.cumsum(axis=1)[:, -1:]  # Adding in order rounds as Caffe does.


def _xavier(shape: Shape, filler: pb.FillerParameter) -> Array:
    bound = sqrt(np.float32(3 / _fan(shape, filler)))
    return STREAM.uniform(prod(shape), -bound, bound)


def _msra(shape: Shape, filler: pb.FillerParameter) -> Array:
    return STREAM.gaussian(prod(shape), 0, sqrt(2 / _fan(shape, filler)))


def _bilinear(shape: Shape, filler: pb.FillerParameter) -> Array:
    if len(shape) != 4 or shape[2] != shape[3]:
        raise NetError(f"the bilinear filler needs square 2-D kernels, not shape {shape}")
    size = shape[3]
    tent = 1 - abs(np.arange(size) - (size - 1) / 2) / ceil(size / 2)
    return np.broadcast_to(np.outer(tent, tent), shape)


def _size(shape: Shape, axis: int) -> int:
    return shape[axis] if axis < len(shape) else 1


def _fan(shape: Shape, filler: pb.FillerParameter) -> float:
    fan_in, fan_out = prod(shape) // _size(shape, 0), prod(shape) // _size(shape, 1)
    fans = {"FAN_IN": fan_in, "FAN_OUT": fan_out, "AVERAGE": (fan_in + fan_out) / 2}
    return fans[pb.enum_name(filler, "variance_norm")]


_FILLERS: dict[str, Callable[[Shape, pb.FillerParameter], Array]] = {
    "constant": _constant,
    "uniform": _uniform,
    "gaussian": _gaussian,
    "positive_unitball": _positive_unitball,
    "xavier": _xavier,
    "msra": _msra,
    "bilinear": _bilinear,
}
