"""From gradients to new weights: clip, normalise, regularise, apply the rule, shrink."""

from collections.abc import Iterator, Sequence
from math import sqrt

import numpy as np

from pycaffe_lite import backends
from pycaffe_lite.backends.arrays import Array, ArrayModule
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.update_step import UpdateStep
from pycaffe_lite.core import Blob
from pycaffe_lite.core.ranks import job
from pycaffe_lite.errors import SolverError
from pycaffe_lite.net.memory import Use
from pycaffe_lite.net.parameters import Parameter
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import encode_array
from pycaffe_lite.solver.freezing import FrozenZeros
from pycaffe_lite.solver.penalties import PENALTIES, GroupPenalty
from pycaffe_lite.solver.rates import learning_rate
from pycaffe_lite.solver.rules import RULES

_GROUPS = GroupPenalty()


def update(
    xp: ArrayModule,
    step: UpdateStep,
    w: Array,
    grad: Array,
    history: Sequence[Array],
    group_decay: float = 0,
) -> None:
    """Under a `group_decay`, the arrays have their layer's `unit_shape`."""
    penalties = [(PENALTIES[step.penalty], step.decay)]
    if group_decay:
        penalties.append((_GROUPS, group_decay))
    grad *= step.grad_scale
    for penalty, decay in () if step.proximal else penalties:
        grad += penalty.slope(xp, w, decay)
    square = grad * grad
    # Without these terms, a zero gradient would give an adaptive rule a rate that erases weights.
    for penalty, decay in penalties if step.proximal else ():
        square += penalty.squared_slope(xp, w, decay)
    effective_rate = RULES[step.rule].apply(step, grad, square, *history)
    w -= grad
    if step.proximal:
        PENALTIES[step.penalty].shrink(xp, w, effective_rate, step.decay)
        _shrink_groups(xp, step, w, effective_rate, group_decay)


def _shrink_groups(xp: ArrayModule, step: UpdateStep, w: Array, rate: Array, decay: float) -> None:
    if decay and step.rate:
        _GROUPS.shrink(xp, w, PENALTIES[step.penalty].rate_after(rate, step.decay), decay)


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
        self._summed_rate = 0.0
        """SGD's velocity if the gradient had always been 1: the rates, summed with momentum."""

    def buffers(self) -> Iterator[Use]:
        """Each parameter's gradient and history, with its layer."""
        for parameter, slots in zip(self.parameters, self._slots, strict=True):
            for buffer in (parameter.blob.grads, *(slot.values for slot in slots)):
                yield parameter.owner, buffer

    def check_shapes(self) -> None:
        for parameter, history in zip(self.parameters, self.history, strict=False):
            if parameter.blob.shape != history.shape:
                raise SolverError(f"{parameter.owner}: its {history.shape} blob was reshaped")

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
            effective_rate=common.effective_rate * spec.lr_mult,
            decay=common.decay * spec.decay_mult,
        )
        group_decay = self.settings.group_decay * spec.group_decay_mult
        shape = parameter.unit_shape if group_decay else (-1,)
        w, grad = blob.values.update(*shape), blob.grads.update(*shape)
        history = [slot.values.update(*shape) for slot in slots]
        # Groups can shrink after a fused update only if all weights have one effective rate.
        separable = not group_decay or (step.proximal and step.rule in ("SGD", "Nesterov"))
        if separable and ops.fused_update(step, w, grad, history):
            _shrink_groups(ops.xp, step, w, step.effective_rate, group_decay)
        else:
            update(ops.xp, step, w, grad, history, group_decay)

    def save(self, state: pb.SolverState) -> None:
        for blob in self.history:
            encode_array(state.history.add(), blob.values.read_on_host())
        state.type, state.unit_velocity = self.settings.type, self._summed_rate
        state.free_weights.extend(self._frozen.save() if self.settings.freeze_zeros else [])

    def restore(self, state: pb.SolverState, history: Sequence[Array]) -> None:
        for blob, values in zip(self.history, history, strict=True):
            blob.values.assign(values)
        self._frozen.restore(state.free_weights if self.settings.freeze_zeros else [])
        self._summed_rate = state.unit_velocity
        if is_proximal(self.settings) and not state.HasField("unit_velocity"):  # Caffe wrote it.
            for iteration in range(state.iter):
                self._advance_effective_rate(learning_rate(self.settings, iteration))

    def _advance_effective_rate(self, rate: float) -> float:
        """Takes in one more iteration's rate, and returns SGD's or Nesterov's effective rate."""
        momentum = self.settings.momentum
        carried = momentum * self._summed_rate
        self._summed_rate = carried + rate
        if self.settings.type == "Nesterov":
            return float((1 + momentum) * self._summed_rate - carried)
        return float(self._summed_rate)

    def _common_step(self, rate: float, iteration: int, passes: int) -> UpdateStep:
        p, is_adam = self.settings, self.settings.type == "Adam"
        return UpdateStep(
            rule=p.type,
            penalty=p.regularization_type,
            proximal=is_proximal(p),
            grad_scale=self._clip_factor() / passes,
            rate=rate,
            decay=p.weight_decay,
            momentum=p.momentum,
            square_decay=p.momentum2 if is_adam else p.rms_decay,
            delta=p.delta,
            mean_correction=1 / (1 - p.momentum ** (iteration + 1)) if is_adam else 1,
            square_correction=sqrt(1 - p.momentum2 ** (iteration + 1)) if is_adam else 1,
            effective_rate=self._advance_effective_rate(rate),
        )

    def _clip_factor(self) -> float:
        """The limit applies to gradients summed over `iter_size` passes and averaged over ranks."""
        limit: float = self.settings.clip_gradients
        if limit < 0:
            return 1
        ops = backends.current()
        grads = (parameter.blob.grads.read(-1) for parameter in self.parameters)
        # A sum's rounding depends on the number of threads, and ranks must not drift apart.
        norm = self._ranks.broadcast(sqrt(sum(ops.sum_of_squares(grad) for grad in grads)))
        return limit / norm if norm > limit else 1
