"""From gradients to new weights: clip, normalise, regularise, apply the rule, shrink."""

from collections.abc import Sequence
from math import sqrt

import numpy as np

from pycaffe_lite import backends
from pycaffe_lite.backends.arrays import Array, ArrayModule
from pycaffe_lite.backends.update_step import UpdateStep
from pycaffe_lite.core.blob import Blob
from pycaffe_lite.errors import SolverError, not_one_of
from pycaffe_lite.net.parameters import Parameter
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.solver.rates import Schedule
from pycaffe_lite.solver.regularizers import L1, L2
from pycaffe_lite.solver.rules import RULES


def update(
    xp: ArrayModule, step: UpdateStep, w: Array, grad: Array, history: Sequence[Array]
) -> None:
    penalty = L1 if step.l1 else L2
    grad *= step.grad_scale
    if step.proximal:
        # Without the penalty's term, a zero gradient would let an adaptive rule erase a weight.
        square = grad * grad + penalty.squared_slope(w, step.decay)
    else:
        grad += penalty.slope(xp, w, step.decay)
        square = grad * grad
    unit_step = RULES[step.rule].apply(step, grad, square, *history)
    w -= grad
    if step.proximal:
        penalty.shrink(xp, w, unit_step * step.decay)


def check_update_settings(p: pb.SolverParameter) -> None:
    if p.type not in RULES:
        raise SolverError(not_one_of("type", p.type, RULES))
    if p.regularization_type not in ("L1", "L2"):
        raise SolverError(not_one_of("regularization_type", p.regularization_type, ("L1", "L2")))
    if p.type in ("AdaGrad", "RMSProp") and p.momentum:
        raise SolverError(f"{p.type} takes no momentum")
    fractions = {"RMSProp": ["rms_decay"], "Adam": ["momentum", "momentum2"]}
    for field in fractions.get(p.type, []):
        if not 0 <= getattr(p, field) < 1:
            raise SolverError(f"{p.type} needs a {field} of at least 0 and below 1")
    if _is_proximal(p) and min(p.weight_decay, p.base_lr) < 0:
        raise SolverError("the proximal mode takes no negative weight_decay or base_lr")


def _is_proximal(p: pb.SolverParameter) -> bool:
    return pb.enum_name(p, "regularization_mode") == "PROXIMAL"


class Updater:
    """Holds all that updates remember from one iteration to the next."""

    def __init__(self, settings: pb.SolverParameter, parameters: Sequence[Parameter]) -> None:
        self.settings, self.parameters = settings, parameters
        slots = range(RULES[settings.type].history)
        self.history = [Blob(parameter.blob.shape) for _ in slots for parameter in parameters]
        """Every parameter's first array, then every second one, as a .solverstate has them."""
        self.unit_velocity = 0.0
        """SGD's velocity under a constant unit gradient, at lr_mult 1."""

    def apply(self, rate: float, iteration: int) -> None:
        ops, common = backends.current(), self._common_step(rate, iteration)
        for index, parameter in enumerate(self.parameters):
            lr_mult = parameter.spec.lr_mult
            step = common._replace(
                rate=common.rate * lr_mult,
                unit_step=common.unit_step * lr_mult,
                decay=common.decay * parameter.spec.decay_mult,
            )
            w, grad = parameter.blob.values.update(-1), parameter.blob.grads.update(-1)
            history = [
                blob.values.update(-1) for blob in self.history[index :: len(self.parameters)]
            ]
            if not ops.fused_update(step, w, grad, history):
                with np.errstate(all="ignore"):
                    update(ops.xp, step, w, grad, history)

    def replay_unit_velocity(self, iterations: int) -> None:
        """Works it out from the rate policy, for a state that lacks it."""
        schedule, self.unit_velocity = Schedule(self.settings), 0.0
        for iteration in range(iterations if _is_proximal(self.settings) else 0):
            self._advance_unit_velocity(schedule.advance(iteration))

    def _advance_unit_velocity(self, rate: float) -> float:
        """Returns the step that goes with it."""
        momentum = self.settings.momentum
        carried = momentum * self.unit_velocity
        self.unit_velocity = carried + rate
        if self.settings.type == "Nesterov":
            return float((1 + momentum) * self.unit_velocity - carried)
        return float(self.unit_velocity)

    def _common_step(self, rate: float, iteration: int) -> UpdateStep:
        p, is_adam = self.settings, self.settings.type == "Adam"
        return UpdateStep(
            rule=p.type,
            l1=p.regularization_type == "L1",
            proximal=_is_proximal(p),
            grad_scale=self._clip_factor() / p.iter_size,
            rate=rate,
            decay=p.weight_decay,
            momentum=p.momentum,
            square_decay=p.momentum2 if is_adam else p.rms_decay,
            delta=p.delta,
            mean_correction=1 / (1 - p.momentum ** (iteration + 1)) if is_adam else 1,
            square_correction=sqrt(1 - p.momentum2 ** (iteration + 1)) if is_adam else 1,
            unit_step=self._advance_unit_velocity(rate),
        )

    def _clip_factor(self) -> float:
        """The limit applies to the gradients as summed over `iter_size` passes."""
        limit: float = self.settings.clip_gradients
        if limit < 0:
            return 1
        ops = backends.current()
        grads = (parameter.blob.grads.read(-1) for parameter in self.parameters)
        norm = sqrt(sum(ops.sum_of_squares(grad) for grad in grads))
        return limit / norm if norm > limit else 1
