"""The numbers that describe one parameter's update."""

from typing import NamedTuple

# Fused kernels know a rule and a penalty by its position here.
RULE_NAMES = ("SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam")
FUSED_PENALTIES = ("L2", "L1")


class UpdateStep(NamedTuple):
    rule: str
    penalty: str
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
    effective_rate: float
    """What SGD or Nesterov would now step by, if the gradient had always been 1."""

    def for_kernel(self) -> tuple[float, ...] | None:
        """Its fields, with positions for the names. None if fused kernels lack the penalty."""
        if self.penalty not in FUSED_PENALTIES:
            return None
        rule, penalty = RULE_NAMES.index(self.rule), FUSED_PENALTIES.index(self.penalty)
        return rule, penalty, self.proximal, *map(float, self[3:])
