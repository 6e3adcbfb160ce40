"""How nets are put together, and how their weights start."""

from tests.support import conv, dense, inputs, layer

XY = inputs(x=(3, 4), target=(3, 2))
LOSS = layer("EuclideanLoss", "b target", "loss")


def wiring():
    shared = 'param { name: "w" } param { name: "bias" }'
    nets = [
        # Splits: of an input, of a weighted top, and after an in-place layer.
        XY + dense("x", "a", 2) + dense("x", "b", 2) + layer("EuclideanLoss", "a b", "loss"),
        XY + dense("x", "a", 3, "loss_weight: 0.5") + dense("a", "b", 2) + LOSS,
        XY + dense("x", "b", 2) + layer("ReLU", "b", "b") + layer("TanH", "b", "c") + LOSS,
        XY + dense("x", "b", 2) + layer("EuclideanLoss", "b b", "zero") + LOSS,
        # A loss without a top, a loss switched off, and a branch that reaches no loss.
        XY + dense("x", "b", 2) + layer("EuclideanLoss", "b target", ""),
        XY + dense("x", "b", 2) + layer("EuclideanLoss", "b target", "loss", "loss_weight: 0"),
        XY + dense("x", "b", 2) + dense("x", "side", 2) + LOSS,
        # Shared and frozen parameters.
        XY + dense("x", "a", 4, shared) + dense("a", "c", 4, shared) + dense("c", "b", 2) + LOSS,
        XY + dense("x", "a", 4, "param { lr_mult: 0 } " * 2) + dense("a", "b", 2) + LOSS,
        XY + dense("x", "a", 4) + dense("a", "b", 2, "param { lr_mult: 0 }") + LOSS,
        XY
        + dense("x", "a", 2, 'param { name: "w" }')
        + dense("a", "c", 4, 'param { name: "w" share_mode: PERMISSIVE }')
        + dense("c", "b", 2)
        + LOSS,
        # Overriding where gradients go.
        XY + dense("x", "a", 4) + dense("a", "b", 2, "propagate_down: false") + LOSS,
        XY + dense("x", "b", 2, "propagate_down: true") + LOSS,
        "force_backward: true " + XY + dense("x", "b", 2, "param { lr_mult: 0 }") + LOSS,
        # Old spellings of inputs.
        'input: "x" input_dim: [2, 1, 2, 2]' + dense("x", "b", 2),
        'input: ["x", "target"] input_shape { dim: [3, 4] } input_shape { dim: [3, 2] }'
        + dense("x", "b", 2)
        + LOSS,
    ]
    return [{"net": net} for net in nets]


def rules(r):
    def rule():
        conditions = [
            f"phase: {r.choice(['TRAIN', 'TEST'])}",
            f"min_level: {r.randint(0, 2)}",
            f"max_level: {r.randint(0, 2)}",
            f'stage: "{r.choice("ab")}"',
            f'not_stage: "{r.choice("ab")}"',
        ]
        return " ".join(r.sample(conditions, r.randint(1, 2)))

    net = inputs(x=(1, 2))
    for number in range(8):
        kind = r.choice(["include", "exclude"])
        blocks = " ".join(f"{kind} {{ {rule()} }}" for _ in range(r.randint(1, 2)))
        net += layer("TanH", "x", f"y{number}", blocks)
    stages = r.sample("ab", r.randint(0, 2))
    return {"net": net, "phase": r.randint(0, 1), "level": r.randint(0, 2), "stages": stages}


def convnet(r):
    """Layouts change from layer to layer only in a net of some depth."""
    width = r.choice([3, 17, 20])
    net = (
        inputs(x=(3, 2, 7, 6), label=(3,))
        + conv("x", "a", width, "kernel_size: 3 pad: 1 bias_term: false")
        + layer("BatchNorm", "a", "a")
        + layer("Scale", "a", "a", "scale_param { bias_term: true }")
        + layer("ReLU", "a", "a")
        + layer(
            "Pooling",
            "a",
            "b",
            f"pooling_param {{ pool: {r.choice(['MAX', 'AVE'])} kernel_size: 3 stride: 2 }}",
        )
        + layer("Dropout", "b", "b")
        + conv("b", "c", 4, "kernel_size: 2")
        + layer("Softmax", "c", "d")
        + dense("d", "e", 3)
        + layer("SoftmaxWithLoss", "e label", "loss")
    )
    return {"net": net, "values": {"label": 3}, "keep_fillers": True, "seed": r.randint(0, 999)}


def fillers():
    kinds = [
        'type: "constant" value: 0.3',
        'type: "uniform" min: -2 max: 5',
        'type: "positive_unitball"',
        'type: "bilinear"',
        *(f'type: "xavier" variance_norm: {norm}' for norm in ("FAN_IN", "FAN_OUT", "AVERAGE")),
    ]
    net = inputs(x=(1, 3, 4, 4))
    for number, kind in enumerate(kinds):
        settings = (
            f"convolution_param {{ num_output: 5 kernel_size: 4 weight_filler {{ {kind} }} }}"
        )
        net += layer("Convolution", "x", f"y{number}", settings)
    zeros = {"values": {"x": 1}, "backward": False, "keep_fillers": True, "exact": True}
    return [{"net": net, "seed": seed, **zeros} for seed in (0, 1701)]


FAMILIES = [wiring, rules, convnet, fillers]
