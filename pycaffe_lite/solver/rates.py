"""The learning-rate policies, the warm-up before them, and the floor under them."""

from collections import deque
from collections.abc import Callable, Iterator
from math import cos, exp, inf, pi

import numpy as np

from pycaffe_lite.errors import SolverError, not_one_of
from pycaffe_lite.schema import messages as pb


def _down_to_floor(p: pb.SolverParameter, share_left: float) -> float:
    return float(p.min_lr + (p.base_lr - p.min_lr) * share_left)


def _cosine(p: pb.SolverParameter, iteration: int) -> float:
    start = max(p.warmup_iter, p.rampup_interval)
    done = min(1, (iteration - start) / max(1, p.max_iter - start))
    return _down_to_floor(p, (1 + cos(pi * done)) / 2)


def _staged(p: pb.SolverParameter, iteration: int) -> float:
    stages = zip(p.stageiter, p.stagelr, strict=True)
    return float(next((rate for last, rate in stages if iteration <= last), p.stagelr[-1]))


# The rate, from the settings, the iteration and the steps taken.
_POLICIES: dict[str, Callable[[pb.SolverParameter, int, int], float]] = {
    "fixed": lambda p, i, steps: p.base_lr,
    "step": lambda p, i, steps: p.base_lr * p.gamma**steps,
    "exp": lambda p, i, steps: p.base_lr * p.gamma**i,
    "inv": lambda p, i, steps: p.base_lr * (1 + p.gamma * i) ** -p.power,
    "multistep": lambda p, i, steps: p.base_lr * p.gamma**steps,
    "poly": lambda p, i, steps: _down_to_floor(p, (1 - i / p.max_iter) ** p.power),
    "sigmoid": lambda p, i, steps: p.base_lr * (1 / (1 + _exp(-p.gamma * (i - p.stepsize)))),
    "cosine": lambda p, i, steps: _cosine(p, i),
    "plateau": lambda p, i, steps: p.base_lr * p.gamma**steps,
    "multifixed": lambda p, i, steps: _staged(p, i),
    "stepdecr": lambda p, i, steps: max(0, p.base_lr * (1 - p.gamma * steps)),
}


def schedule_faults(p: pb.SolverParameter) -> Iterator[str]:
    if (policy := p.lr_policy) not in _POLICIES:
        yield not_one_of("lr_policy", policy, _POLICIES)
    elif policy not in ("fixed", "poly", "cosine", "multifixed") and p.gamma < 0:
        yield f"gamma must not be negative, but is {p.gamma:g}"
    if policy in ("step", "sigmoid", "stepdecr") and p.stepsize <= 0:
        yield f"lr_policy '{policy}' needs a stepsize above 0"
    # A solver that only tests says `max_iter: 0`, and needs no rate.
    if policy in ("poly", "cosine") and (p.max_iter < 0 or not p.HasField("max_iter")):
        yield f"lr_policy '{policy}' needs a max_iter above 0"
    if policy == "multifixed" and not len(p.stagelr) == len(p.stageiter) > 0:
        yield "lr_policy 'multifixed' needs a stagelr for each stageiter, and at least one"
    if p.warmup_iter > 0 and p.rampup_interval > 0:
        yield "give either warmup_iter or rampup_interval, not both"
    for field in ("min_lr", "warmup_iter", "warmup_start_lr", "rampup_interval", "rampup_lr"):
        if getattr(p, field) < 0:
            yield f"{field} must not be negative"


def steps_taken(p: pb.SolverParameter, iteration: int) -> int:
    """How often the rate has dropped by then, in a run that had these settings all along."""
    if p.lr_policy in ("step", "stepdecr"):
        return int(max(0, iteration) // p.stepsize)
    taken, due = 0, -1
    for value in p.stepvalue if p.lr_policy == "multistep" else ():
        if (due := max(value, due + 1)) > iteration:  # Caffe takes at most one an iteration.
            break
        taken += 1
    return taken


class Schedule:
    """The rate of each iteration. Only the plateau policy has a memory."""

    _drops: int
    _least_loss: float
    _last_event: int
    """The iteration of the last drop or record."""
    _losses: deque[float]
    _noted: int

    def __init__(self, settings: pb.SolverParameter) -> None:
        self._settings = settings
        self.restore(pb.SolverState())

    def rate(self, iteration: int) -> float:
        p = self._settings
        if p.lr_policy == "poly" and (iteration > p.max_iter or not p.max_iter):
            raise SolverError(f"lr_policy 'poly' has no rate past max_iter {p.max_iter}")
        try:
            rate = self._warming_rate(iteration)
            if rate is None:
                rate = _POLICIES[p.lr_policy](p, iteration, self._steps(iteration))
        except (OverflowError, ZeroDivisionError):
            raise SolverError(f"the learning rate is infinite at iteration {iteration}") from None
        return float(max(rate, p.min_lr) if p.min_lr else rate)

    def note_loss(self, loss: float, iteration: int) -> None:
        """On a plateau, the rate drops once the smoothed loss has set no record for a while."""
        p = self._settings
        if p.lr_policy != "plateau" or iteration <= self._noted:
            return
        self._noted, self._losses = iteration, deque([*self._losses, loss], p.average_loss)
        if self._warming_rate(iteration) is not None:
            return
        if (smoothed := float(np.float32(np.mean(self._losses)))) < self._least_loss:
            self._least_loss, self._last_event = smoothed, iteration
        for patience in p.plateau_winsize[self._drops : self._drops + 1]:
            if iteration >= self._last_event + patience:
                self._drops, self._last_event = self._drops + 1, iteration

    def save(self, state: pb.SolverState) -> None:
        state.current_step = self._steps(state.iter - 1)
        if self._settings.lr_policy == "plateau":
            state.minimum_loss, state.iter_last_event = self._least_loss, self._last_event
            state.recent_losses.extend(self._losses)
            state.last_noted = self._noted

    def restore(self, state: pb.SolverState) -> None:
        was_plateau = state.HasField("minimum_loss")
        self._drops = state.current_step if was_plateau else 0
        self._least_loss, self._last_event = state.minimum_loss, state.iter_last_event
        self._losses, self._noted = deque(state.recent_losses), state.last_noted

    def _steps(self, iteration: int) -> int:
        p = self._settings
        return self._drops if p.lr_policy == "plateau" else steps_taken(p, iteration)

    def _warming_rate(self, iteration: int) -> float | None:
        p = self._settings
        for length, first, power in (
            (p.warmup_iter, p.warmup_start_lr, 1),
            (p.rampup_interval, p.rampup_lr, 2),
        ):
            if iteration < length:
                return float(first + (p.base_lr - first) * (iteration / length) ** power)
        return None


def _exp(x: float) -> float:
    return exp(x) if x < 700 else inf
