"""Every rule, with every penalty, under every rate policy."""

from itertools import product

from tests.support import conv, data, dense, layer, write_digits

RULES = {
    "SGD": "base_lr: 0.1 momentum: 0.9",
    "Nesterov": "base_lr: 0.1 momentum: 0.8",
    "AdaGrad": "base_lr: 0.02",
    "RMSProp": "base_lr: 0.005 rms_decay: 0.9",
    "AdaDelta": "base_lr: 1 momentum: 0.95 delta: 1e-5",
    "Adam": "base_lr: 0.01 momentum: 0.9 momentum2: 0.99",
}
POLICIES = {
    "fixed": "",
    "step": "gamma: 0.5 stepsize: 5",
    "exp": "gamma: 0.9",
    "inv": "gamma: 0.1 power: 0.75",
    "multistep": "gamma: 0.5 stepvalue: [3, 3, 9]",
    "poly": "power: 2",
    "sigmoid": "gamma: 0.5 stepsize: 4",
}
NET = (
    data()
    + conv("data", "a", 2, settings="param { lr_mult: 1 } param { lr_mult: 2 decay_mult: 0 }")
    + layer("Pooling", "a", "b", "pooling_param { pool: AVE kernel_size: 2 stride: 2 }")
    + layer("TanH", "b", "b")
    + dense("b", "c", 3, "param { lr_mult: 0.5 decay_mult: 3 } param { lr_mult: 0 }")
    + layer("SoftmaxWithLoss", "c label", "loss")
)


def prepare():
    write_digits(count=24)


def settings(rule, penalty, policy):
    return (
        f'type: "{rule}" {RULES[rule]} lr_policy: "{policy}" {POLICIES[policy]} max_iter: 20 '
        f'regularization_type: "{penalty}" weight_decay: 0.01 iter_size: 2 clip_gradients: 1 '
        "random_seed: 3 "
    )


def updates():
    grid = product(RULES, ("L1", "L2"), POLICIES)
    return [{"net": NET, "solver": settings(*choice), "steps": 12} for choice in grid]


def random_layers_and_tests():
    """Test nets draw from the one random stream too, and share BatchNorm's statistics."""
    net = (
        data(transform="scale: 0.004 mirror: true crop_size: 5")
        + conv("data", "a", 3, "kernel_size: 3 bias_term: false")
        + layer("BatchNorm", "a", "a")
        + layer("Scale", "a", "a", "scale_param { bias_term: true }")
        + layer("Dropout", "a", "a")
        + dense("a", "b", 3)
        + layer("SoftmaxWithLoss", "b label", "loss")
    )
    solver = settings("SGD", "L2", "fixed") + "test_iter: 2 test_iter: 1 test_interval: 5"
    return [{"net": net, "solver": solver, "steps": 12}]


FAMILIES = [updates, random_layers_and_tests]
