"""The learning-rate policies."""

from collections.abc import Callable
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


class Schedule:
    def __init__(self, settings: pb.SolverParameter) -> None:
        policy = settings.lr_policy
        if policy not in _POLICIES:
            raise SolverError(not_one_of("lr_policy", policy, _POLICIES))
        if policy in ("step", "sigmoid") and settings.stepsize <= 0:
            raise SolverError(f"lr_policy '{policy}' needs a stepsize above 0")
        if policy == "poly" and settings.max_iter <= 0:
            raise SolverError("lr_policy 'poly' needs a max_iter above 0")
        if policy not in ("fixed", "poly") and settings.gamma < 0:
            raise SolverError(f"gamma must not be negative, but is {settings.gamma:g}")
        self.settings = settings
        self.current_step = 0

    def advance(self, iteration: int) -> float:
        """The rate of `iteration`. Call it once for each: multistep takes at most a step a call."""
        p = self.settings
        if p.lr_policy == "step":
            self.current_step = iteration // p.stepsize
        elif p.lr_policy == "multistep" and self.current_step < len(p.stepvalue):
            self.current_step += iteration >= p.stepvalue[self.current_step]
        elif p.lr_policy == "poly" and iteration > p.max_iter:
            raise SolverError(f"lr_policy 'poly' has no rate past max_iter {p.max_iter}")
        try:
            return float(p.base_lr * _POLICIES[p.lr_policy](p, iteration, self.current_step))
        except (OverflowError, ZeroDivisionError):
            raise SolverError(f"the learning rate is infinite at iteration {iteration}") from None


def _exp(x: float) -> float:
    return exp(x) if x < 700 else inf
