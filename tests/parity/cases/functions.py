"""Functions of each element, and of whole axes."""

from tests.parity.building import any_axis, flag, one_layer, shape

CHECK_GRADIENTS = True


def elementwise(r, kind, settings="", tops="y", **options):
    """Whole numbers put some inputs on the kink at 0."""
    options = {"values": {"x": r.choice(["normal", "normal", 2])}, **options}
    return one_layer(kind, settings, r.choice(tops), x=shape(r, r.randint(2, 4)), **options)


def abs_val(r):
    return elementwise(r, "AbsVal")


def bnll(r):
    return elementwise(r, "BNLL")


def elu(r):
    return elementwise(r, "ELU", f"elu_param {{ alpha: {r.choice([1, 0.3, 0, -1])} }}")


def prelu(r):
    return elementwise(r, "PReLU", f"prelu_param {{ channel_shared: {flag(r)} }}", "xy")


def threshold(r):
    settings = f"threshold_param {{ threshold: {r.choice([0, 1, -0.3])} }}"
    return elementwise(r, "Threshold", settings, "xy", backward=False)


def affine(r):
    """Keeps z above 0 for "positive" inputs."""
    scale, shift = r.choice([(1, 0), (1, 0.5), (0.3, 0), (2, 1), (-0.5, 3), (0, 2)])
    return f"scale: {scale} shift: {shift}"


def exp(r):
    settings = f"exp_param {{ base: {r.choice([-1, 2, 0.5])} {affine(r)} }}"
    return elementwise(r, "Exp", settings, "xy")


def log(r):
    settings = f"log_param {{ base: {r.choice([-1, 10, 0.5])} {affine(r)} }}"
    return elementwise(r, "Log", settings, values={"x": "positive"})


def power(r):
    exponent = r.choice([0, 1, 2, 3, 0.5, -1.5])
    values = {"x": "normal" if isinstance(exponent, int) else "positive"}
    settings = f"power_param {{ power: {exponent} {affine(r)} }}"
    return elementwise(r, "Power", settings, values=values)


def bias(r):
    x = shape(r, r.randint(1, 4))
    axis = any_axis(r, x)
    count = r.randint(0, len(x[axis:]))
    if r.random() < 0.3:
        operand = x[axis:][:count]
        return one_layer("Bias", f"bias_param {{ axis: {axis} }}", r.choice("xy"), x=x, b=operand)
    settings = f"bias_param {{ axis: {axis} num_axes: {r.choice([count, count, -1])} }}"
    return one_layer("Bias", settings, r.choice("xy"), x=x)


def starting_values():
    settings = {"PReLU": "prelu_param", "Bias": "bias_param"}
    return [
        one_layer(kind, f"{block} {{ {filler} }}", x=(2, 3)) | {"keep_fillers": True}
        for kind, block in settings.items()
        for filler in ("", 'filler { type: "uniform" }')
    ]


def reduction(r):
    x = shape(r, r.randint(1, 4))
    settings = (
        f"reduction_param {{ operation: {r.choice(['SUM', 'ASUM', 'SUMSQ', 'MEAN'])} "
        f"axis: {any_axis(r, x)} coeff: {r.choice([1, -0.3])} }}"
    )
    return one_layer("Reduction", settings, x=x)


def argmax(r):
    x = shape(r, r.randint(2, 5), low=2, high=4)
    axis = r.choice(["", f"axis: {any_axis(r, x)}"])
    settings = f"argmax_param {{ {axis} top_k: {r.randint(1, 2)} out_max_val: {flag(r)} }}"
    return one_layer("ArgMax", settings, x=x, values={"x": r.choice(["normal", 3])}, backward=False)


FAMILIES = [
    abs_val,
    bnll,
    elu,
    prelu,
    threshold,
    exp,
    log,
    power,
    bias,
    starting_values,
    reduction,
    argmax,
]
