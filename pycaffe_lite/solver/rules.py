"""The six update rules, on plain arrays.

A rule changes its history and leaves the step in `grad`, where pycaffe users read it. It returns
its effective rate: the step that a constant gradient of 1 would get. Proximal penalties shrink at
that rate. `square` is grad², plus the square of the penalty's slope in proximal mode.
"""

from collections.abc import Callable
from typing import NamedTuple

from pycaffe_lite.backends.arrays import Array
from pycaffe_lite.backends.update_step import UpdateStep


def sgd(s: UpdateStep, grad: Array, square: Array, velocity: Array) -> Array:
    # The rate goes inside the velocity, as in Caffe: after a drop, old steps fade out slowly.
    velocity[...] = s.momentum * velocity + s.rate * grad
    grad[...] = velocity
    return s.effective_rate


def nesterov(s: UpdateStep, grad: Array, square: Array, velocity: Array) -> Array:
    carried = s.momentum * velocity
    velocity[...] = carried + s.rate * grad
    grad[...] = (1 + s.momentum) * velocity - carried
    return s.effective_rate


def adagrad(s: UpdateStep, grad: Array, square: Array, squares: Array) -> Array:
    squares += square
    grad *= (effective_rate := s.rate / (squares**0.5 + s.delta))
    return effective_rate


def rmsprop(s: UpdateStep, grad: Array, square: Array, squares: Array) -> Array:
    _blend(squares, square, s.square_decay)
    grad *= (effective_rate := s.rate / (squares**0.5 + s.delta))
    return effective_rate


def adadelta(s: UpdateStep, grad: Array, square: Array, squares: Array, moves: Array) -> Array:
    _blend(squares, grad * grad, s.momentum)  # Not `square`: a zero gradient does no harm here.
    ratio = ((moves + s.delta) / (squares + s.delta)) ** 0.5
    grad *= ratio
    _blend(moves, grad * grad, s.momentum)
    grad *= s.rate
    return s.rate * ratio


def adam(s: UpdateStep, grad: Array, square: Array, mean: Array, squares: Array) -> Array:
    _blend(mean, grad, s.momentum)
    _blend(squares, square, s.square_decay)
    effective_rate = s.rate * s.square_correction / (squares**0.5 + s.delta)
    grad[...] = effective_rate * s.mean_correction * mean
    return effective_rate


def _blend(average: Array, new: Array, keep: float) -> None:
    average[...] = keep * average + (1 - keep) * new


class Rule(NamedTuple):
    apply: Callable[..., Array]
    history: int
    """How many arrays it keeps for each parameter."""


RULES = {
    "SGD": Rule(sgd, 1),
    "Nesterov": Rule(nesterov, 1),
    "AdaGrad": Rule(adagrad, 1),
    "RMSProp": Rule(rmsprop, 1),
    "AdaDelta": Rule(adadelta, 2),
    "Adam": Rule(adam, 2),
}
