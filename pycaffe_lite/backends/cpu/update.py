"""A parameter's whole update in one pass over memory. `solver.update` has the plain version."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.cpu.jit import inlined, keep_loops_rolled
from pycaffe_lite.backends.cpu.simd import LANES, load, sqrt, store, where_greater, zeros
from pycaffe_lite.backends.cpu.team import Part, parallel, parts_for, vector_share
from pycaffe_lite.backends.cpu.workspace import flat
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.update_step import FUSED_PENALTIES, RULE_NAMES, UpdateStep

_SGD, _NESTEROV, _ADAGRAD, _RMSPROP, _ADADELTA, _ADAM = range(len(RULE_NAMES))
_L2, _L1 = range(len(FUSED_PENALTIES))
_SMALLEST_NORMAL = float(np.finfo(np.float32).tiny)


class TunedUpdate(Backend):
    def fused_update(
        self, step: UpdateStep, w: Array, grad: Array, history: Sequence[Array]
    ) -> bool:
        if (settings := step.for_kernel()) is None:
            return False
        arrays = map(flat, (w, grad, history[0], history[-1]))
        _update(parts_for(w.size), *arrays, settings)
        return True

    def threshold(self, latent: Array, w: Array, limit: float) -> None:
        _threshold(parts_for(w.size), flat(latent), flat(w), float(limit))

    def scale_where_zero(self, w: Array, x: Array, factor: float) -> None:
        _scale_where_zero(parts_for(w.size), flat(w), flat(x), float(factor))


@parallel
def _threshold(part: Part, latent: Array, weights: Array, limit: float) -> None:
    start, end = vector_share(len(weights), part)
    for at in range(start, end, LANES):
        v = load(latent, at, end - at)
        ratio = (limit / v) * (limit / v)
        kept = v * (1 - ratio * ratio)
        # v − v keeps a NaN, so that a run that diverges is noticed.
        store(weights, at, end - at, where_greater(_size(v), limit, kept, v - v))


@parallel
def _scale_where_zero(part: Part, weights: Array, scaled: Array, factor: float) -> None:
    start, end = vector_share(len(weights), part)
    for at in range(start, end, LANES):
        w, x = load(weights, at, end - at), load(scaled, at, end - at)
        store(scaled, at, end - at, where_greater(_size(w), 0, x, factor * x))


@inlined
def _size(x: Any) -> Any:
    return where_greater(0, x, 0 - x, x)


@inlined
def _flushed(x: Any) -> Any:
    """Makes tiny values 0. A decaying history would end as denormals, which are very slow."""
    return where_greater(_SMALLEST_NORMAL, _size(x), 0, x)


@parallel
def _update(
    part: Part, weights: Array, grads: Array, first: Array, second: Array, settings: Any
) -> None:
    """`first` and `second` are the history."""
    keep_loops_rolled()
    rule, penalty, proximal, grad_scale, rate, decay, momentum, square_decay, delta = settings[:9]
    mean_correction, square_correction, sgd_rate = settings[9:]
    is_l1 = penalty == _L1
    start, end = vector_share(len(weights), part)
    for at in range(start, end, LANES):
        count = end - at
        w, h = load(weights, at, count), load(first, at, count)
        g = load(grads, at, count) * grad_scale
        if proximal:
            slope = zeros(1) + decay if is_l1 else decay * w
            square = g * g + slope * slope
        else:
            g += decay * (where_greater(w, 0, 1, where_greater(0, w, -1, 0)) if is_l1 else w)
            square = g * g

        if rule <= _NESTEROV:
            previous, h = h, momentum * h + rate * g
            step = h if rule == _SGD else (1 + momentum) * h - momentum * previous
            effective_rate = zeros(1) + sgd_rate
        elif rule <= _RMSPROP:
            h = h + square if rule == _ADAGRAD else square_decay * h + (1 - square_decay) * square
            effective_rate = rate / (sqrt(h) + delta)
            step = effective_rate * g
        elif rule == _ADADELTA:
            h, v = momentum * h + (1 - momentum) * (g * g), load(second, at, count)
            ratio = sqrt((v + delta) / (h + delta))
            move = ratio * g
            store(second, at, count, _flushed(momentum * v + (1 - momentum) * (move * move)))
            step, effective_rate = rate * move, rate * ratio
        else:
            h = momentum * h + (1 - momentum) * g
            v = square_decay * load(second, at, count) + (1 - square_decay) * square
            store(second, at, count, _flushed(v))
            effective_rate = rate * square_correction / (sqrt(v) + delta)
            step = effective_rate * mean_correction * h

        w -= step
        if proximal and is_l1:
            high, low = effective_rate * decay, effective_rate * -decay
            w -= where_greater(w, high, high, where_greater(low, w, low, w))
        elif proximal:
            w /= 1 + effective_rate * decay
        store(weights, at, count, w)
        store(grads, at, count, step)
        store(first, at, count, _flushed(h))
