"""Losses that the plain gradient check cannot take. tests/layers/test_losses.py checks them."""

from tests.parity.building import flag, one_layer
from tests.parity.cases.losses import loss_settings, loss_weight


def contrastive(r):
    """Its gradient guards against dividing by zero, and so is a little off."""
    x = (r.randint(4, 8), r.randint(1, 4), *r.choice([(), (1, 1)]))
    settings = (
        f"contrastive_loss_param {{ margin: {r.choice([1, 2.5, 6])} legacy_version: {flag(r)} }} "
        + loss_weight(r)
    )
    points = r.choice(["normal", "normal", 2])  # With whole numbers, some pairs coincide.
    values = {"a": points, "b": points, "alike": r.choice([2, 3])}
    return one_layer("ContrastiveLoss", settings, a=x, b=x, alike=x[:1], values=values)


def soft_targets(r):
    """No gradient flows to the targets, though the loss depends smoothly on them."""
    shapes, values = {"x": (3, 4), "target": (3, 4)}, {"target": r.choice(["unit", "positive"])}
    return one_layer("SigmoidCrossEntropyLoss", loss_settings(r), values=values, **shapes)


FAMILIES = [contrastive, soft_targets]
