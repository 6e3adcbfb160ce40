"""Comparing tuned kernels with the reference ones, on small and awkward shapes."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.reference.dropout import Stream
from pycaffe_lite.backends.reference.normalization import ScaledOutput
from pycaffe_lite.backends.update_step import UpdateStep
from pycaffe_lite.checking.kernel_calls import Call, random_calls
from pycaffe_lite.solver.update import update

TOLERANCE = 1e-5
"""Relative to an array's largest value."""

_MARGIN, _GUARD = 256, 12345


def kernel_errors(ops: Backend, seeds: Iterable[int] = range(6)) -> dict[str, float]:
    """Each kernel's largest error. It is infinite for a NaN, or a write outside an array."""
    errors: dict[str, float] = {}
    for seed in seeds:
        for call in random_calls(seed):
            errors[call.kernel] = max(errors.get(call.kernel, 0), error_of(ops, call))
    return errors


def error_of(ops: Backend, call: Call) -> float:
    (found, fences_hold), (expected, _) = _outcome(ops, call), _outcome(_Expected(np), call)
    errors = [0 if fences_hold else np.inf]
    for ours, right in zip(found, expected, strict=True):
        errors.append(abs(ours - right).max(initial=0) / (abs(right).max(initial=0) or 1))
    return float(np.nan_to_num(errors, nan=np.inf, posinf=np.inf).max())


class _Expected(Backend):
    """The reference kernels, plus plain forms of a fused update and of a GPU's dropout."""

    def fused_update(
        self, step: UpdateStep, w: Array, grad: Array, history: Sequence[Array]
    ) -> bool:
        update(np, step, w, grad, history)
        return True

    def draw_dropout(self, stream: Stream, chance: float, scale: float, factors: Array) -> None:
        words = np.random.Philox(key=stream.words(4).view(np.uint64)).random_raw(factors.size)
        draws = words.view(np.uint32)[: factors.size].reshape(factors.shape)
        factors[...] = scale * (draws < round(chance * 2**32))


def _outcome(ops: Backend, call: Call) -> tuple[list[Array], bool]:
    """Runs a call on copies between guard values. Returns its arrays, and if the guards remain."""
    memories: dict[int, Array] = {}

    def copied(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(copied, value))
        if isinstance(value, ScaledOutput):
            return ScaledOutput(*map(copied, value))
        if not isinstance(value, np.ndarray):
            return deepcopy(value)
        guarded = ops.xp.asarray(np.pad(value.ravel("K"), _MARGIN, constant_values=_GUARD))
        memories.setdefault(id(value), guarded)
        axes = sorted(range(value.ndim), key=lambda axis: -value.strides[axis])  # As in memory.
        inside = memories[id(value)][_MARGIN:-_MARGIN].reshape(value.transpose(axes).shape)
        return inside.transpose(np.argsort(axes).tolist())

    options = {name: copied(value) for name, value in call.options.items()}
    returned = getattr(ops, call.kernel)(*map(copied, call.args), **options)
    fetch = (lambda array: array.get()) if ops.on_device else np.asarray
    after = list(map(fetch, memories.values()))
    arrays = [memory[_MARGIN:-_MARGIN] for memory in after]
    results = returned if isinstance(returned, tuple) else (returned,)
    arrays += [fetch(result) for result in results if hasattr(result, "shape")]
    return arrays, all((np.r_[m[:_MARGIN], m[-_MARGIN:]] == _GUARD).all() for m in after)
