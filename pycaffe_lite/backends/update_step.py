"""The numbers that describe one parameter's update."""

from typing import NamedTuple

RULE_NAMES = ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")
"""Kernels know a rule by its position here."""


class UpdateStep(NamedTuple):
    rule: str
    """One of RULE_NAMES."""
    l1: bool
    proximal: bool
    grad_scale: float
    """Clipping and the division by iter_size, together."""
    rate: float
    """The policy's rate times lr_mult."""
    decay: float
    """weight_decay times decay_mult."""
    momentum: float
    square_decay: float
    """How fast the mean of squared gradients forgets: rms_decay, or Adam's momentum2."""
    delta: float
    mean_correction: float
    """Adam's 1 / (1 - momentumᵗ)."""
    square_correction: float
    """Adam's √(1 - momentum2ᵗ)."""
    unit_step: float
    """What SGD or Nesterov would step by under a constant unit gradient."""
