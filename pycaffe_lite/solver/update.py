"""From gradients to new weights: clip, normalise, regularise, apply the rule, shrink."""

from collections.abc import Sequence
from math import sqrt

import numpy as np

from pycaffe_lite import backends
from pycaffe_lite.backends.arrays import Array, ArrayModule
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.update_step import UpdateStep
from pycaffe_lite.core.blob import Blob
from pycaffe_lite.core.ranks import job
from pycaffe_lite.errors import SolverError, not_one_of
from pycaffe_lite.net.parameters import Parameter
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import encode_array
from pycaffe_lite.solver import groups
from pycaffe_lite.solver.freezing import FrozenZeros
from pycaffe_lite.solver.rates import Schedule
from pycaffe_lite.solver.regularizers import L1, L2
from pycaffe_lite.solver.rules import RULES


def update(
    xp: ArrayModule,
    step: UpdateStep,
    w: Array,
    grad: Array,
    history: Sequence[Array],
    group_decay: float = 0,
) -> None:
    """Under a `group_decay`, the arrays have their layer's `unit_shape`."""
    penalty = L1 if step.l1 else L2
    grad *= step.grad_scale
    if step.proximal:
        # Without the penalties' terms, a zero gradient would let an adaptive rule erase a weight.
        square = grad * grad + penalty.squared_slope(w, step.decay)
        if group_decay:
            square += group_decay**2 / (w.shape[1] * w.shape[3])
    else:
        grad += penalty.slope(xp, w, step.decay)
        if group_decay:
            grad += groups.slope(xp, w, group_decay)
        square = grad * grad
    unit_step = RULES[step.rule].apply(step, grad, square, *history)
    w -= grad
    if step.proximal:
        penalty.shrink(xp, w, unit_step * step.decay)
        _shrink_groups(xp, step, w, unit_step, group_decay)


def _shrink_groups(xp: ArrayModule, step: UpdateStep, w: Array, unit: Array, decay: float) -> None:
    if decay and step.rate:
        # L2 has just divided the weights by this, and so it divides what is left to pull them.
        groups.shrink(xp, w, unit if step.l1 else unit / (1 + unit * step.decay), decay)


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
    if is_proximal(p) and min(p.weight_decay, p.group_decay, p.base_lr) < 0:
        raise SolverError("the proximal mode takes no negative decay or base_lr")


def is_proximal(p: pb.SolverParameter) -> bool:
    return pb.enum_name(p, "regularization_mode") == "PROXIMAL"


class Updater:
    """Holds all that updates remember from one iteration to the next."""

    def __init__(self, settings: pb.SolverParameter, parameters: Sequence[Parameter]) -> None:
        self.settings, self.parameters, self._ranks = settings, parameters, job()
        slots = range(RULES[settings.type].history)
        self._slots = [[Blob(parameter.blob.shape) for _ in slots] for parameter in parameters]
        self.history = [own[slot] for slot in slots for own in self._slots]
        """Every parameter's first array, then every second one, as a .solverstate has them."""
        self._frozen = FrozenZeros(parameters, self._slots)
        self.unit_velocity = 0.0
        """SGD's velocity under a constant unit gradient, at lr_mult 1."""

    def apply(self, rate: float, iteration: int, passes: int) -> None:
        """The gradients are the sum of that many passes."""
        if self.settings.freeze_zeros:
            self._frozen.mask_gradients()
        else:
            self._frozen.release()
        ops, common = backends.current(), self._common_step(rate, iteration, passes)
        with np.errstate(all="ignore"):
            for parameter, slots in zip(self.parameters, self._slots, strict=True):
                self._apply_to(parameter, slots, ops, common)
        self._frozen.note_update()

    def _apply_to(
        self, parameter: Parameter, slots: list[Blob], ops: Backend, common: UpdateStep
    ) -> None:
        spec, blob = parameter.spec, parameter.blob
        step = common._replace(
            rate=common.rate * spec.lr_mult,
            unit_step=common.unit_step * spec.lr_mult,
            decay=common.decay * spec.decay_mult,
        )
        group_decay = self.settings.group_decay * spec.group_decay_mult
        shape = parameter.unit_shape if group_decay else (-1,)
        w, grad = blob.values.update(*shape), blob.grads.update(*shape)
        history = [slot.values.update(*shape) for slot in slots]
        # Groups can shrink after a fused update only if one unit step holds for all weights.
        separable = not group_decay or (step.proximal and step.rule in ("SGD", "Nesterov"))
        if separable and ops.fused_update(step, w, grad, history):
            _shrink_groups(ops.xp, step, w, step.unit_step, group_decay)
        else:
            update(ops.xp, step, w, grad, history, group_decay)

    def save(self, state: pb.SolverState) -> None:
        for blob in self.history:
            encode_array(state.history.add(), blob.values.read_on_host())
        state.type, state.unit_velocity = self.settings.type, self.unit_velocity
        state.free_weights.extend(self._frozen.save() if self.settings.freeze_zeros else [])

    def restore(self, state: pb.SolverState, history: Sequence[Array]) -> None:
        for blob, values in zip(self.history, history, strict=True):
            blob.values.assign(values)
        self._frozen.restore(state.free_weights if self.settings.freeze_zeros else [])
        self.unit_velocity = state.unit_velocity
        if is_proximal(self.settings) and not state.HasField("unit_velocity"):  # Caffe wrote it.
            schedule = Schedule(self.settings)
            for iteration in range(state.iter):
                self._advance_unit_velocity(schedule.rate(iteration))

    def _advance_unit_velocity(self, rate: float) -> float:
        """Returns the step that goes with it."""
        momentum = self.settings.momentum
        carried = momentum * self.unit_velocity
        self.unit_velocity = carried + rate
        if self.settings.type == "Nesterov":
            return float((1 + momentum) * self.unit_velocity - carried)
        return float(self.unit_velocity)

    def _common_step(self, rate: float, iteration: int, passes: int) -> UpdateStep:
        p, is_adam = self.settings, self.settings.type == "Adam"
        return UpdateStep(
            rule=p.type,
            l1=p.regularization_type == "L1",
            proximal=is_proximal(p),
            grad_scale=self._clip_factor() / passes,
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
        """The limit applies to the gradients as summed over `iter_size` passes, on a mean rank."""
        limit: float = self.settings.clip_gradients
        if limit < 0:
            return 1
        ops = backends.current()
        grads = (parameter.blob.grads.read(-1) for parameter in self.parameters)
        # A sum's rounding depends on the number of threads, and ranks must not drift apart.
        norm = self._ranks.broadcast(sqrt(sum(ops.sum_of_squares(grad) for grad in grads)))
        return limit / norm if norm > limit else 1
