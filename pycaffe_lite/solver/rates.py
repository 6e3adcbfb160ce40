"""The learning-rate policies."""

from collections.abc import Callable, Iterator
from math import exp, inf

from pycaffe_lite.errors import SolverError, not_one_of
from pycaffe_lite.schema import messages as pb

# The factor on base_lr, from the settings, the iteration and the steps taken.
_POLICIES: dict[str, Callable[[pb.SolverParameter, int, int], float]] = {
    "fixed": lambda p, i, steps: 1,
    "step": lambda p, i, steps: p.gamma**steps,
    "exp": lambda p, i, steps: p.gamma**i,
    "inv": lambda p, i, steps: (1 + p.gamma * i) ** -p.power,
    "multistep": lambda p, i, steps: p.gamma**steps,
    "poly": lambda p, i, steps: (1 - i / p.max_iter) ** p.power,
    "sigmoid": lambda p, i, steps: 1 / (1 + _exp(-p.gamma * (i - p.stepsize))),
}


def schedule_faults(p: pb.SolverParameter) -> Iterator[str]:
    if (policy := p.lr_policy) not in _POLICIES:
        yield not_one_of("lr_policy", policy, _POLICIES)
    elif policy not in ("fixed", "poly") and p.gamma < 0:
        yield f"gamma must not be negative, but is {p.gamma:g}"
    if policy in ("step", "sigmoid") and p.stepsize <= 0:
        yield f"lr_policy '{policy}' needs a stepsize above 0"
    if policy == "poly" and p.max_iter <= 0:
        yield "lr_policy 'poly' needs a max_iter above 0"


def steps_taken(p: pb.SolverParameter, iteration: int) -> int:
    """How often the rate has dropped by then, in a run that had these settings all along."""
    if p.lr_policy == "step":
        return int(max(0, iteration) // p.stepsize)
    taken, due = 0, -1
    for value in p.stepvalue if p.lr_policy == "multistep" else ():
        if (due := max(value, due + 1)) > iteration:  # Caffe takes at most one an iteration.
            break
        taken += 1
    return taken


def learning_rate(p: pb.SolverParameter, iteration: int) -> float:
    if p.lr_policy == "poly" and iteration > p.max_iter:
        raise SolverError(f"lr_policy 'poly' has no rate past max_iter {p.max_iter}")
    try:
        return float(p.base_lr * _POLICIES[p.lr_policy](p, iteration, steps_taken(p, iteration)))
    except (OverflowError, ZeroDivisionError):
        raise SolverError(f"the learning rate is infinite at iteration {iteration}") from None


def _exp(x: float) -> float:
    return exp(x) if x < 700 else inf
