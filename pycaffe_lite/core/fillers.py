"""The starting values of parameters."""

from collections.abc import Callable, Iterator
from math import ceil, isfinite, prod, sqrt

import numpy as np

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.core.blob import Blob
from pycaffe_lite.core.random import STREAM
from pycaffe_lite.errors import NetError, not_one_of
from pycaffe_lite.schema import messages as pb

_LARGEST = float(np.finfo(np.float32).max)
_PIECE = 2**18


def fill(blob: Blob, filler: pb.FillerParameter) -> None:
    if filler.type not in _FILLERS:
        raise NetError(not_one_of("the filler's type", filler.type, _FILLERS))
    if filler.sparse != -1 and filler.type != "gaussian":
        raise NetError(f"only the gaussian filler can be sparse, not {filler.type}")
    # A new blob is zeros already, and takes no memory while its weights file is being read.
    is_done = filler.type == "constant" and not filler.value and blob.values.storage.is_blank
    if blob.count and not is_done:
        _FILLERS[filler.type](blob.values.write_on_host(), filler)


def _constant(out: Array, filler: pb.FillerParameter) -> None:
    out.fill(filler.value)


def _uniform(out: Array, filler: pb.FillerParameter) -> None:
    if not (0 <= filler.max - filler.min < _LARGEST and filler.max < _LARGEST):
        raise NetError(f"the uniform filler cannot draw from min {filler.min} to max {filler.max}")
    _draw(out, STREAM.uniform, filler.min, filler.max)


def _gaussian(out: Array, filler: pb.FillerParameter) -> None:
    if not (filler.std > 0 and isfinite(filler.std)):
        raise NetError(f"the gaussian filler's std must be above 0, not {filler.std}")
    _draw(out, STREAM.gaussian, filler.mean, filler.std)
    if filler.sparse == -1:
        return
    if not 0 <= filler.sparse <= (rows := _size(out.shape, 0)):
        raise NetError(f"sparse must be from 0 to {rows}, not {filler.sparse}")
    for piece in _pieces(out):
        piece *= STREAM.bernoulli(len(piece), filler.sparse / rows)


def _positive_unitball(out: Array, filler: pb.FillerParameter) -> None:
    _draw(out, STREAM.uniform, 0, 1)
    rows = out.reshape(_size(out.shape, 0), -1)
    rows /= rows.cumsum(axis=1)[:, -1:]  # Adding in order rounds as Caffe does.


def _xavier(out: Array, filler: pb.FillerParameter) -> None:
    bound = sqrt(np.float32(3 / _fan(out.shape, filler)))
    _draw(out, STREAM.uniform, -bound, bound)


def _msra(out: Array, filler: pb.FillerParameter) -> None:
    _draw(out, STREAM.gaussian, 0, sqrt(2 / _fan(out.shape, filler)))


def _bilinear(out: Array, filler: pb.FillerParameter) -> None:
    if out.ndim != 4 or out.shape[2] != out.shape[3]:
        raise NetError(f"the bilinear filler needs square 2-D kernels, not shape {out.shape}")
    size = out.shape[3]
    tent = 1 - abs(np.arange(size) - (size - 1) / 2) / ceil(size / 2)
    out[...] = np.outer(tent, tent)


def _draw(out: Array, draw: Callable[[int, float, float], Array], a: float, b: float) -> None:
    for piece in _pieces(out):
        piece[...] = draw(len(piece), a, b)


def _pieces(out: Array) -> Iterator[Array]:
    """Drawing takes several times the memory of what is drawn."""
    flat = out.reshape(-1)
    return (flat[start : start + _PIECE] for start in range(0, len(flat), _PIECE))


def _size(shape: Shape, axis: int) -> int:
    return shape[axis] if axis < len(shape) else 1


def _fan(shape: Shape, filler: pb.FillerParameter) -> float:
    fan_in, fan_out = prod(shape) // _size(shape, 0), prod(shape) // _size(shape, 1)
    fans = {"FAN_IN": fan_in, "FAN_OUT": fan_out, "AVERAGE": (fan_in + fan_out) / 2}
    return fans[pb.enum_name(filler, "variance_norm")]


_FILLERS: dict[str, Callable[[Array, pb.FillerParameter], None]] = {
    "constant": _constant,
    "uniform": _uniform,
    "gaussian": _gaussian,
    "positive_unitball": _positive_unitball,
    "xavier": _xavier,
    "msra": _msra,
    "bilinear": _bilinear,
    "bilinear_upsampling": _bilinear,  # Its name before it was merged into Caffe.
}
