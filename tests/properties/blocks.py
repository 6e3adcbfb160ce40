"""The parts of random nets. Each adds a few layers to a sketch `s`, starting from its blob `x`.

Every `eps` is large, since a small one would magnify the rounding in a constant channel.
"""

from tests.parity.building import flag

WIDTHS = [1, 2, 3, 4, 5, 6, 8, 9, 16, 17, 33]


def settings(name, **fields):
    return f"{name}_param {{ {' '.join(f'{key}: {value}' for key, value in fields.items())} }}"


def divisor(r, number):
    return r.choice([n for n in range(1, number + 1) if number % n == 0])


def frozen(r):
    return "param { lr_mult: 0 } " * (r.random() < 0.15)


def filters(s, r, x, kind="Convolution", width=None, keep_size=False):
    channels = (s.shapes[x] + (1, 1))[1]
    group = divisor(r, channels) if r.random() < 0.3 and not width else 1
    kernel = [r.choice([1, 3] if keep_size else [1, 1, 2, 3, 3, 5]) for _ in s.shapes[x][2:]]
    dilation = [r.choice([1, 1, 1, 2]) for _ in kernel]
    same = [d * (k // 2) for k, d in zip(kernel, dilation, strict=True)]
    window = {
        "kernel_size": kernel,
        "dilation": dilation,
        "stride": [1 if keep_size else r.choice([1, 1, 2, 3]) for _ in kernel],
        "pad": same if keep_size else r.choice([same, [0] * len(same), [1] * len(same)]),
    }
    width = width or (r.choice(WIDTHS) if group == 1 else group * r.randint(1, 2))
    fields = {"num_output": width, "group": group, "bias_term": flag(r), **window}
    if len(kernel) != 2:
        return dense(s, r, x, width)
    return kind, settings("convolution", **fields)


def dense(s, r, x, width=None):
    fields = {"num_output": width or r.choice(WIDTHS), "bias_term": flag(r), "transpose": flag(r)}
    return "InnerProduct", settings("inner_product", **fields)


def batch_norm(s, r, x, in_place):
    fields = {"use_global_stats": flag(r)} if r.random() < 0.3 else {}
    fields |= {"eps": r.choice([0.1, 0.5]), "moving_average_fraction": r.choice([0.5, 0.999])}
    return s.add("BatchNorm", x, settings("batch_norm", **fields), in_place)


def scale(s, r, x, in_place):
    return s.add("Scale", x, frozen(r) + settings("scale", bias_term=flag(r)), in_place)


def relu(s, r, x, in_place):
    slope = r.choice([0, 0, 0, 0.1] + [-0.5] * (not s.plain))
    return s.add("ReLU", x, settings("relu", negative_slope=slope), in_place)


def normalized(s, r, x):
    """Some of BatchNorm, Scale and ReLU, in that order: the runs that a backend may fuse."""
    style = r.choice([0, 0.6, 1, 1])
    for step in (batch_norm, scale, relu):
        if r.random() < 0.75:
            x = step(s, r, x, r.random() < style)
    return x


def linear_run(s, r, x, choose=filters, **wishes):
    kind, text = choose(s, r, x, **wishes)
    return normalized(s, r, s.add(kind, x, frozen(r) + text))


def activation_first(s, r, x):
    """The activation's backward needs a top that the run then overwrites."""
    normalized(s, r, s.add(r.choice(["ReLU", "TanH"]), x, in_place=r.random() < 0.5))


def dense_run(s, r, x):
    linear_run(s, r, x, dense)


def deconvolution(s, r, x):
    linear_run(s, r, x, kind="Deconvolution")


def residual(s, r, x):
    y = linear_run(s, r, x, width=s.shapes[x][1], keep_size=True)
    pair = r.sample([x, y], 2)
    total = s.add("Eltwise", " ".join(pair), in_place=not s.plain and r.random() < 0.3)
    relu(s, r, total, r.random() < 0.7)


def inception(s, r, x):
    branches = [linear_run(s, r, x, keep_size=True) for _ in range(r.randint(1 + s.plain, 3))]
    joined = s.add("Concat", " ".join(branches + [x] * r.randint(0, 1)))
    if r.random() < 0.5:
        normalized(s, r, joined)


def shared_weights(s, r, x):
    kind, text = r.choice([filters, dense])(s, r, x)
    twins = [name for name, shape in s.shapes.items() if shape == s.shapes[x]]
    text += f' param {{ name: "shared{len(s.lines)}" }}'
    for bottom in (x, r.choice(twins)):
        normalized(s, r, s.add(kind, bottom, text))


def activations(s, r, x):
    """A chain. Caffe gets many of these wrong in place."""
    choices = [
        *((kind, "") for kind in ("Sigmoid", "TanH", "BNLL", "AbsVal", "ReLU", "Softmax", "Bias")),
        ("PReLU", settings("prelu", channel_shared=flag(r))),
        ("ELU", settings("elu", alpha=0.5)),
        ("Power", settings("power", power=r.choice([1, 2]), scale=0.5, shift=-0.25)),
        ("Exp", settings("exp", scale=0.25)),
        ("Dropout", settings("dropout", dropout_ratio=0.25)),
        ("Scale", settings("scale", axis=-1, bias_term=flag(r))),
        ("BatchNorm", settings("batch_norm", eps=0.1)),
    ]
    if not s.plain:
        choices += [("Swish", ""), ("Clip", settings("clip", min=-0.5, max=1))]
        choices += [("MVN", settings("mvn", eps=0.5, across_channels=flag(r)))]
    for kind, text in r.choices(choices, k=r.randint(1, 3)):
        x = s.add(kind, x, text, in_place=not s.plain and r.random() < 0.7)


def pooling(s, r, x):
    kernel = r.randint(2, 3)
    window = {"kernel_size": kernel, "stride": r.randint(1, kernel), "pad": r.randint(0, 1)}
    if not s.plain:
        window["round_mode"] = r.choice(["CEIL", "FLOOR"])
    fields = window if r.random() < 0.85 else {"global_pooling": "true"}
    s.add("Pooling", x, settings("pooling", pool=r.choice(["MAX", "AVE"]), **fields))


def lrn(s, r, x):
    region = r.choice(["ACROSS_CHANNELS", "WITHIN_CHANNEL"])
    s.add("LRN", x, settings("lrn", local_size=r.choice([3, 5]), norm_region=region, alpha=0.5))


def combination(s, r, x):
    twins = [name for name, shape in s.shapes.items() if shape == s.shapes[x] and name != x]
    other = r.choice(twins) if twins else s.add("TanH", x)
    choices = [
        ("Eltwise", settings("eltwise", coeff=[0.5, -1.5])),
        ("Eltwise", settings("eltwise", operation=r.choice(["PROD", "MAX"]))),
        ("Scale", settings("scale", axis=0)),
        ("Concat", settings("concat", axis=r.randrange(1, max(2, len(s.shapes[x]))))),
    ]
    kind, text = r.choice(choices)
    s.add(kind, f"{x} {other}", text, in_place=not s.plain and r.random() < 0.3)


def routing(s, r, x):
    axis = r.randrange(1, max(2, len(s.shapes[x])))
    choices = [
        ("Slice", x, settings("slice", axis=axis, slice_point=1), 2),
        ("Split", x, "", r.randint(1, 3)),
        ("Flatten", x, settings("flatten", axis=r.choice([1, 1, axis])), 1),
        ("Reshape", x, "reshape_param { shape { dim: [0, -1, 1, 2] } }", 1),
        ("Tile", x, settings("tile", axis=axis, tiles=2), 1),
        ("Im2col", x, settings("convolution", kernel_size=2, stride=2), 1),
    ]
    if s.plain and len(s.shapes[x]) < 3:  # Caffe's Im2col needs an axis to slide along.
        choices.pop()
    if not s.plain:
        choices.append(("Crop", f"{r.choice(list(s.shapes))} {x}", settings("crop", axis=2), 1))
    kind, bottoms, text, tops = r.choice(choices)
    s.add(kind, bottoms, text, tops=tops)


def squeeze_and_excite(s, r, x):
    means = s.add("Pooling", x, settings("pooling", pool="AVE", global_pooling="true"))
    gates = s.add("Sigmoid", linear_run(s, r, means, dense, width=s.shapes[x][1]), in_place=True)
    s.add("Axpy", f"{gates} {x} {x}")


def fork_layer(s, r, x):
    norm = {"eps": 0.5, "across_spatial": flag(r), "channel_shared": flag(r)}
    choices = [
        ("DepthwiseConvolution", settings("convolution", kernel_size=3, pad=1)),
        ("ShuffleChannel", settings("shuffle_channel", group=divisor(r, s.shapes[x][1]))),
        ("Permute", settings("permute", order=[0, *r.sample([1, 2, 3], 3)])),
        ("Normalize", settings("norm", **norm)),
        ("Interp", settings("interp", **{r.choice(["zoom_factor", "shrink_factor"]): 2})),
        ("Upsample", settings("upsample", scale=2)),
        ("CropCenter", settings("crop_center", crop_size=[0, 0, 1, r.randint(0, 1)])),
        ("BN", settings("bn", frozen=flag(r), eps=0.1)),
        ("BatchNorm", settings("batch_norm", eps=0.1, scale_bias=True)),
    ]
    kind, text = r.choice(choices)
    y = s.add(kind, x, text, in_place=r.random() < 0.5 and kind.startswith(("B", "Norm")))
    if r.random() < 0.5:
        normalized(s, r, y)


def head(s, r, losses):
    """The input must be no output, and a net without `force_backward` needs a loss."""
    if "x" in s.unread:
        s.add("TanH", "x")
    for x in list(s.unread) if losses else ():
        if "force_backward" not in s.text or r.random() < 0.3:
            s.add("Reduction", x, "loss_weight: 0.5 " + settings("reduction", operation="SUMSQ"))


BLOCKS = [linear_run] * 4 + [activations, pooling] * 2
BLOCKS += [dense_run, deconvolution, residual, inception, shared_weights, lrn, combination, routing]
BEYOND_CAFFE = [activation_first, squeeze_and_excite, fork_layer, fork_layer]
