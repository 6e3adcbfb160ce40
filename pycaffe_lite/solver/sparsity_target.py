"""`target_sparsity`: training towards a given share of zeros.

The update moves dense latent weights, and the net sees them through a threshold. So a weight that
was pruned too early can return. This follows Feather, by Glentis Georgoulakis and others (2023).
"""

from collections.abc import Sequence

import numpy as np

from pycaffe_lite import backends
from pycaffe_lite.core import Array, Blob
from pycaffe_lite.errors import SolverError
from pycaffe_lite.net.parameters import Parameter
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.solver.watching import Watch

_FALLING, _FIXED_FROM = 0.5, 0.9
"""As shares of `max_iter`: how long the number of weights falls, and when the choice is final."""
_ITERATIONS_A_THRESHOLD = 32
_PRUNED_GRADIENT = 0.5
"""The share of its gradient that a pruned weight gets, so that the choice settles."""
_RESERVED = 0.05
"""The share of the weights kept that is dealt out evenly, so that no layer is emptied."""


def is_prunable(parameter: Parameter) -> bool:
    return bool(parameter.is_learning_weight and parameter.spec.prune)


class SparsityTarget:
    def __init__(self, settings: pb.SolverParameter, parameters: Sequence[Parameter]) -> None:
        self._settings = settings
        self._latents = {id(p): _Latent(p.blob) for p in parameters if is_prunable(p)}
        self._size = sum(latent.blob.count for latent in self._latents.values())
        total = sum(p.blob.count for p in parameters if p.owner.is_weight(p.blob))
        self._target = self._size - round(settings.target_sparsity * total)
        if self._target < max(1, len(self._latents)):
            most = max(0, self._size - len(self._latents))
            raise SolverError(
                f"target_sparsity is out of reach: of the net's {total:,} weights, at most "
                f"{most:,} can be zero, since each layer keeps one and exempt blobs keep all"
            )
        self._thresholds = Blob((len(self._latents),))
        """Zero while all weights are kept, and minus the target once the choice is final."""
        self._has_begun = False

    @property
    def memory(self) -> list[Blob]:
        """What a snapshot must hold."""
        if self._has_begun:
            self._follow_edits()
        return [self._thresholds, *(x.blob for x in self._latents.values())] * self._has_begun

    def resume(self, has_begun: bool) -> list[Blob]:
        """Returns the blobs to restore."""
        self._has_begun = has_begun
        self._thresholds.values.write_on_host().fill(0)
        for latent in self._latents.values():
            latent.watch.restart(latent.weights.values)
        return self.memory

    def moved(self, parameter: Parameter) -> Blob:
        """The blob that the update rule works on."""
        latent = self._latents.get(id(parameter))
        return latent.blob if latent else parameter.blob

    def before_update(self) -> None:
        if self._has_begun:
            self._follow_edits()
        ops, is_final = backends.current(), self._is_final
        for latent in self._latents.values():
            if not self._has_begun:
                latent.blob.values.copy(latent.weights.values)
            w, grad = latent.weights.values.read(-1), latent.weights.grads.update(-1)
            ops.scale_where_zero(w, grad, 0 if is_final else _PRUNED_GRADIENT)
        self._has_begun = True

    def after_update(self, done: int) -> None:
        """`done` counts the updates, with this one."""
        ops, progress = backends.current(), done / self._settings.max_iter
        if self._is_final:
            for latent in self._latents.values():
                ops.scale_where_zero(
                    latent.weights.values.read(-1), latent.blob.values.update(-1), 0
                )
        elif progress >= _FIXED_FROM:
            self._make_final()
        elif done % _ITERATIONS_A_THRESHOLD == 0:
            left = (1 - min(1, progress / _FALLING)) ** 2
            self._choose(round(self._target * (self._size / self._target) ** left))
        for latent, threshold in self._with_thresholds():
            ops.threshold(latent.blob.values.read(-1), latent.weights.values.write(-1), threshold)
            latent.watch.restart(latent.weights.values)

    @property
    def _is_final(self) -> bool:
        """A run that resumes with another target chooses anew."""
        return bool(self._thresholds.values.read_on_host()[0] == -self._settings.target_sparsity)

    def _with_thresholds(self) -> list[tuple["_Latent", float]]:
        thresholds = np.maximum(self._thresholds.values.read_on_host(), 0).tolist()
        return list(zip(self._latents.values(), thresholds, strict=True))

    def _follow_edits(self) -> None:
        edits = [latent.follow_edits(threshold) for latent, threshold in self._with_thresholds()]
        if any(edits) and self._is_final:
            latents = (latent.blob.values.read_on_host() for latent in self._latents.values())
            if sum(map(np.count_nonzero, latents)) > self._target:
                self._thresholds.values.write_on_host().fill(0)

    def _choose(self, count: int) -> list[Array]:
        """Sets the thresholds that leave so many weights. Returns each blob's ranking values."""
        sizes = [abs(x.blob.values.read_on_host().reshape(-1)) for x in self._latents.values()]
        reserved = max(1, int(_RESERVED * self._target / len(sizes)))
        common = _size_after(np.concatenate(sizes), count)
        limits = [common] * len(sizes)
        for index, own in enumerate(sizes):
            if np.count_nonzero(own > common) < reserved:
                limits[index] = _size_after(own, reserved)
        self._thresholds.values.assign(np.array(limits))
        return sizes

    def _make_final(self) -> None:
        """Keeps exactly the target's number, ties and all, at the values that the net has seen."""
        sizes, ops = self._choose(self._target), backends.current()
        reserved = max(1, int(_RESERVED * self._target / len(sizes)))
        for own in sizes:
            own[np.argsort(-own, kind="stable")[:reserved]] = np.inf
        is_kept = np.zeros(self._size, bool)
        is_kept[np.argsort(-np.concatenate(sizes), kind="stable")[: self._target]] = True
        masks = np.split(is_kept, np.cumsum([len(own) for own in sizes[:-1]], dtype=int))
        for (latent, threshold), mask in zip(self._with_thresholds(), masks, strict=True):
            ops.threshold(latent.blob.values.read(-1), latent.weights.values.write(-1), threshold)
            seen, own = (x.values.read_on_host().reshape(-1) for x in (latent.weights, latent.blob))
            latent.blob.values.assign(np.where(mask, np.where(seen != 0, seen, own), 0))
        self._thresholds.values.write_on_host().fill(-self._settings.target_sparsity)


class _Latent:
    def __init__(self, weights: Blob) -> None:
        self.weights, self.blob, self.watch = weights, Blob(weights.shape), Watch(weights.values)

    def follow_edits(self, threshold: float) -> bool:
        """Takes in the weights that a script has changed, and returns whether there are any."""
        if (before := self.watch.values_before_edit(self.weights.values)) is None:
            return False
        now, latent = self.weights.values.read_on_host(), self.blob.values.read_on_host()
        was_seen, wanted = (now != before) & (now != 0) & (before != 0), now.copy()
        wanted[was_seen] = _seen_as(now[was_seen], threshold)
        self.blob.values.assign(np.where(now != before, wanted, latent))
        self.watch.restart(self.weights.values)
        return True


def _seen_as(weights: Array, threshold: float) -> Array:
    """The latent values that the threshold turns into those weights, by Newton's method."""
    wanted = abs(weights).astype(float)
    latent = np.maximum(wanted, threshold)
    for _ in range(5):
        lost = (threshold / latent) ** 4
        latent -= (latent * (1 - lost) - wanted) / (1 + 3 * lost)
    return np.copysign(latent, weights)


def _size_after(sizes: Array, count: int) -> float:
    """The largest that is not among the `count` largest."""
    place = len(sizes) - 1 - count
    return float(np.partition(sizes, place)[place]) if place >= 0 else 0
