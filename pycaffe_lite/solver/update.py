"""From gradients to new weights: clip, normalise, regularise, apply the rule, shrink."""

from collections.abc import Iterator, Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from pycaffe_lite import backends
from pycaffe_lite.backends.arrays import Array, ArrayModule
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.backends.update_step import UpdateStep
from pycaffe_lite.core import Blob, Shape
from pycaffe_lite.core.ranks import job
from pycaffe_lite.errors import SolverError, not_one_of
from pycaffe_lite.net import Net
from pycaffe_lite.net.memory import Use
from pycaffe_lite.net.parameters import Parameter
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import decode_array, encode_array
from pycaffe_lite.solver.cost_target import CostTarget
from pycaffe_lite.solver.freezing import FrozenZeros
from pycaffe_lite.solver.groupings import SNAP_TO_ZERO, groupings, is_structured
from pycaffe_lite.solver.penalties import PENALTIES, GroupPenalty, Penalty
from pycaffe_lite.solver.rates import Schedule
from pycaffe_lite.solver.rules import RULES
from pycaffe_lite.solver.sparsity_target import SparsityTarget

_GROUPS = GroupPenalty()


class Added(NamedTuple):
    """A penalty beside that of `regularization_type`."""

    penalty: Penalty
    decay: float
    shape: Shape = (-1,)
    """How it views the weights."""


def update(
    xp: ArrayModule,
    step: UpdateStep,
    w: Array,
    grad: Array,
    history: Sequence[Array],
    added: Sequence[Added] = (),
) -> None:
    penalties = [Added(PENALTIES[step.penalty], step.decay, w.shape), *added]
    grad *= step.grad_scale
    for penalty, decay, shape in () if step.proximal else penalties:
        grad.reshape(shape)[...] += penalty.slope(xp, w.reshape(shape), decay)
    square = grad * grad
    # Without these terms, a zero gradient would give an adaptive rule a rate that erases weights.
    for penalty, decay, shape in penalties if step.proximal else ():
        square.reshape(shape)[...] += penalty.squared_slope(xp, w.reshape(shape), decay)
    effective_rate = RULES[step.rule].apply(step, grad, square, *history)
    w -= grad
    if step.proximal:
        PENALTIES[step.penalty].shrink(xp, w, effective_rate, step.decay)
        _shrink_further(xp, step, w, effective_rate, added)


def _shrink_further(
    xp: ArrayModule, step: UpdateStep, w: Array, rate: Array, added: Sequence[Added]
) -> None:
    rate = PENALTIES[step.penalty].rate_after(rate, step.decay)
    for penalty, decay, shape in added if step.rate else ():
        own_rate = rate if isinstance(rate, float) else rate.reshape(shape)
        penalty.shrink(xp, w.reshape(shape), own_rate, decay)


def is_proximal(p: pb.SolverParameter) -> bool:
    return pb.enum_name(p, "regularization_mode") == "PROXIMAL"


def makes_zeros(p: pb.SolverParameter) -> bool:
    return bool(is_proximal(p) or is_structured(p) or p.target_sparsity or p.target_multiply_adds)


class Updater:
    """Holds all that updates remember from one iteration to the next."""

    def __init__(self, settings: pb.SolverParameter, net: Net) -> None:
        self.settings, self.parameters, self._ranks = (
            settings,
            (parameters := net.parameters),
            job(),
        )
        for parameter in parameters:
            if (name := parameter.spec.regularization_type or "L2") not in PENALTIES:
                fault = not_one_of("regularization_type", name, PENALTIES)
                raise SolverError(f"{parameter.owner}: {fault}")
            self._added(parameter)
        self._target: SparsityTarget | CostTarget | None = None
        if settings.target_sparsity:
            self._target = SparsityTarget(settings, parameters)
        elif settings.target_multiply_adds:
            self._target = CostTarget(settings, net)
        slots = range(RULES[settings.type].history)
        self._slots = [[Blob(parameter.blob.shape) for _ in slots] for parameter in parameters]
        self.history = [own[slot] for slot in slots for own in self._slots]
        """Every parameter's first array, then every second one, as a .solverstate has them."""
        self.schedule = Schedule(settings)
        self._frozen = FrozenZeros(settings, parameters, self._slots)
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
        self._frozen.mask_gradients()
        with np.errstate(all="ignore"):
            if self._target:
                self._target.before_update()
            ops, common = backends.current(), self._common_step(rate, iteration, passes)
            for parameter, slots in zip(self.parameters, self._slots, strict=True):
                self._apply_to(parameter, slots, ops, common)
            if self._target:
                self._target.after_update(iteration + 1)
        self._frozen.note_update()

    def _apply_to(
        self, parameter: Parameter, slots: list[Blob], ops: Backend, common: UpdateStep
    ) -> None:
        p, spec, added = self.settings, parameter.spec, self._added(parameter)
        penalty = spec.regularization_type or common.penalty
        may_make_zeros = not p.target_sparsity  # That target's share must stay exact.
        step = common._replace(
            penalty=penalty,
            proximal=common.proximal and (may_make_zeros or (penalty == "L2" and not added)),
            rate=common.rate * spec.lr_mult,
            effective_rate=common.effective_rate * spec.lr_mult,
            decay=common.decay * spec.decay_mult,
        )
        moved = self._target.moved(parameter) if self._target else parameter.blob
        w, grad = moved.values.update(-1), parameter.blob.grads.update(-1)
        history = [slot.values.update(-1) for slot in slots]
        # Others can shrink after a fused update only if all weights have one effective rate.
        separable = not added or (step.proximal and step.rule in ("SGD", "Nesterov"))
        if not (separable and ops.fused_update(step, w, grad, history)):
            update(ops.xp, step, w, grad, history, added)
        elif added:
            _shrink_further(ops.xp, step, w, step.effective_rate, added)
        if may_make_zeros and spec.lr_mult and not step.proximal and is_structured(p):
            w *= abs(w) > SNAP_TO_ZERO

    def _added(self, parameter: Parameter) -> list[Added]:
        """L1 comes first: only in that order are the proximal steps one exact step for both."""
        l1_decay = self.settings.l1_decay * parameter.spec.decay_mult
        added = [Added(PENALTIES["L1"], l1_decay)] if l1_decay else []
        return added + [
            Added(_GROUPS, decay, x) for x, decay in groupings(self.settings, parameter)
        ]

    def save(self, state: pb.SolverState) -> None:
        for blob in self.history:
            encode_array(state.history.add(), blob.values.read_on_host())
        self.schedule.save(state)
        state.type, state.unit_velocity = self.settings.type, self._summed_rate
        state.free_weights.extend(self._frozen.save())
        for blob in self._target.memory if self._target else ():
            encode_array(state.pruning.add(), blob.values.read_on_host())

    def restore(self, state: pb.SolverState, history: Sequence[Array]) -> None:
        for blob, values in zip(self.history, history, strict=True):
            blob.values.assign(values)
        self._frozen.restore(state.free_weights)
        if self._target:
            saved = [decode_array(blob, "pruning").values for blob in state.pruning]
            blobs = self._target.resume(has_begun=bool(saved))
            if [array.shape for array in saved] != [blob.shape for blob in blobs]:
                raise SolverError("it was pruning towards another kind of target, or another net")
            for blob, array in zip(blobs, saved, strict=True):
                blob.values.assign(array)
        self.schedule.restore(state)
        self._summed_rate = state.unit_velocity
        if is_proximal(self.settings) and not state.HasField("unit_velocity"):  # Caffe wrote it.
            for iteration in range(state.iter):
                self._advance_effective_rate(self.schedule.rate(iteration))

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
