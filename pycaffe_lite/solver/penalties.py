"""The penalties on weights. Each is `decay` times some function of a blob's weights `w`."""

from abc import ABC, abstractmethod

from pycaffe_lite.backends.arrays import Array, ArrayModule
from pycaffe_lite.errors import SolverError

PENALTIES: dict[str, "Penalty"] = {}
"""By `regularization_type`."""

_NEWTON_STEPS = 8


class Penalty(ABC):
    """A subclass that is given a `name` becomes a `regularization_type`."""

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name in PENALTIES:
            raise SolverError(f"there is already a penalty named '{name}'")
        if name is not None:
            PENALTIES[name] = cls()

    @abstractmethod
    def slope(self, xp: ArrayModule, w: Array, decay: float) -> Array:
        """Its gradient, which must be 0 where w is."""

    @abstractmethod
    def shrink(self, xp: ArrayModule, w: Array, rate: Array, decay: float) -> None:
        """The proximal step: w becomes the v that minimises (v − w)² / (2·rate) + penalty(v).

        `rate` is a number, or has one for each weight.
        """

    def squared_slope(self, xp: ArrayModule, w: Array, decay: float) -> Array:
        """What adaptive rules add to their history of squares, in the proximal mode."""
        return self.slope(xp, w, decay) ** 2

    def rate_after(self, rate: Array, decay: float) -> Array:
        """The rate at which the group penalty shrinks what this one has left."""
        return rate


class L1(Penalty, name="L1"):
    """decay · Σ|w|. Its slope makes weights hover around zero; only `shrink` lands them on it."""

    def slope(self, xp: ArrayModule, w: Array, decay: float) -> Array:
        return decay * xp.sign(w)

    def shrink(self, xp: ArrayModule, w: Array, rate: Array, decay: float) -> None:
        w -= xp.clip(w, -rate * decay, rate * decay)

    def squared_slope(self, xp: ArrayModule, w: Array, decay: float) -> Array:
        return decay * decay  # At zero too, where the slope may be anything up to `decay`.


class L2(Penalty, name="L2"):
    """decay · Σw² / 2"""

    def slope(self, xp: ArrayModule, w: Array, decay: float) -> Array:
        return decay * w

    def shrink(self, xp: ArrayModule, w: Array, rate: Array, decay: float) -> None:
        w /= 1 + rate * decay

    def rate_after(self, rate: Array, decay: float) -> Array:
        return rate / (1 + rate * decay)  # With it, the two steps are one exact step for both.


class GroupPenalty(Penalty):
    """decay · Σ‖unit‖₂, which removes whole filters and rows. `group_decay` adds it to the other.

    Its arrays have the four axes of `Layer.unit_shape`: a unit is one index on axes 0 and 2.
    """

    def slope(self, xp: ArrayModule, w: Array, decay: float) -> Array:
        size = _norms(xp, w)
        return w * (decay / xp.where(size > 0, size, 1))

    def shrink(self, xp: ArrayModule, w: Array, rate: Array, decay: float) -> None:
        if isinstance(rate, float):
            size, pull = _norms(xp, w), rate * decay
            w *= xp.where(size > pull, 1 - pull / size, 0)
            return
        # Each weight u becomes u·θ / (θ + pull), where the new norm θ solves ‖u / (θ + pull)‖ = 1.
        u, pull = w.astype(float), rate.astype(float) * decay
        alive = _norms(xp, u / pull) > 1
        theta = xp.maximum(0, _norms(xp, u) - pull.max(axis=(1, 3), keepdims=True))
        for _ in range(_NEWTON_STEPS):  # Newton's method on 1/‖·‖, which is nearly linear in θ.
            ratio = u / (theta + pull)
            size, steepness = _norms(xp, ratio), _norms(xp, ratio / xp.sqrt(theta + pull)) ** 2
            theta = xp.where(alive, theta + (size - 1) * size**2 / steepness, 0)
        w[...] = u * theta / (theta + pull)

    def squared_slope(self, xp: ArrayModule, w: Array, decay: float) -> Array:
        return decay**2 / (w.shape[1] * w.shape[3])  # The mean over a unit's weights.


def _norms(xp: ArrayModule, w: Array) -> Array:
    return xp.sqrt(xp.einsum("gaub,gaub->gu", w, w))[:, None, :, None]
