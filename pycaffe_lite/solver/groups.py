"""The group penalty γ·Σ‖w_unit‖₂, which removes whole filters and rows.

Arrays here have the four axes of `Layer.unit_shape`: a unit is one index on axes 0 and 2.
"""

from pycaffe_lite.backends.arrays import Array, ArrayModule

_NEWTON_STEPS = 8


def norms(xp: ArrayModule, w: Array) -> Array:
    return xp.sqrt(xp.einsum("gaub,gaub->gu", w, w))[:, None, :, None]


def slope(xp: ArrayModule, w: Array, decay: float) -> Array:
    size = norms(xp, w)
    return w * (decay / xp.where(size > 0, size, 1))


def shrink(xp: ArrayModule, w: Array, unit_step: Array | float, decay: float) -> None:
    """The proximal step, in the metric that the rule's `unit_step` d defines."""
    if isinstance(unit_step, float):
        size, pull = norms(xp, w), unit_step * decay
        w *= xp.where(size > pull, 1 - pull / size, 0)
        return
    # Each weight becomes u·θ / (θ + dγ), where the new norm θ solves ‖u / (θ + dγ)‖ = 1.
    u, pull = w.astype(float), unit_step.astype(float) * decay
    alive = norms(xp, u / pull) > 1
    theta = xp.maximum(0, norms(xp, u) - pull.max(axis=(1, 3), keepdims=True))
    for _ in range(_NEWTON_STEPS):  # On 1/‖·‖, which is nearly linear, from below.
        ratio = u / (theta + pull)
        size, steepness = norms(xp, ratio), norms(xp, ratio / xp.sqrt(theta + pull)) ** 2
        theta = xp.where(alive, theta + (size - 1) * size**2 / steepness, 0)
    w[...] = u * theta / (theta + pull)
