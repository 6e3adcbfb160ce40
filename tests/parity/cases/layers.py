"""The layers of a LeNet with BatchNorm, one at a time."""

from tests.parity.building import flag, one_layer, shape

CHECK_GRADIENTS = True


def convolution(r):
    space, group, axis = (
        r.choice([1, 2, 2, 2, 3]),
        r.choice([1, 1, 2, 3]),
        r.choice([1, 1, 1, 0, 2]),
    )
    kernel, stride, dilation = ([r.randint(1, n) for _ in range(space)] for n in (3, 3, 2))
    pad = [r.randint(0, 2) for _ in range(space)]
    size = [d * (k - 1) + r.randint(1, 4) for k, d in zip(kernel, dilation, strict=True)]
    x = (*(r.randint(1, 2) for _ in range(axis)), group * r.randint(1, 3), *size)
    geometry = f"kernel_size: {kernel} stride: {stride} pad: {pad}"
    if space == 2 and r.random() < 0.5:
        pairs = {"kernel": kernel, "stride": stride, "pad": pad}
        geometry = " ".join(f"{name}_h: {h} {name}_w: {w}" for name, (h, w) in pairs.items())
    settings = (
        f"convolution_param {{ num_output: {group * r.randint(1, 3)} group: {group} axis: {axis} "
        f"{geometry} dilation: {dilation} bias_term: {flag(r)} }}"
    )
    if r.random() < 0.2:
        return one_layer("Convolution", settings, "y z", x=x, w=x)
    return one_layer("Convolution", settings, x=x)


def convolution_past_the_edge():
    settings = "convolution_param { num_output: 2 kernel_size: 3 stride: 2 }"
    return [one_layer("Convolution", settings, x=(2, 2, 2, 5))]


def pooling(r):
    method = r.choice(["MAX", "AVE"])
    kernel = [r.randint(1, 4) for _ in range(2)]
    pairs = {
        "kernel": kernel,
        "stride": [r.randint(1, k) for k in kernel],
        "pad": [r.randint(0, k - 1) for k in kernel],
    }
    geometry = " ".join(f"{name}_h: {h} {name}_w: {w}" for name, (h, w) in pairs.items())
    geometry = r.choice([geometry] * 4 + ["global_pooling: true", "kernel_size: 3 stride: 2"])
    tops = "y mask" if method == "MAX" and r.random() < 0.3 else "y"
    settings = f"pooling_param {{ pool: {method} {geometry} }}"
    x = (*shape(r, 2, high=3), r.randint(4, 7), r.randint(4, 7))
    return one_layer("Pooling", settings, tops, x=x, values={"x": r.choice(["normal", 3])})


def inner_product(r):
    x = shape(r, r.randint(2, 4))
    settings = (
        f"inner_product_param {{ num_output: {r.randint(1, 7)} bias_term: {flag(r)} "
        f"transpose: {flag(r)} axis: {r.randrange(-len(x), len(x))} }}"
    )
    return one_layer("InnerProduct", settings, x=x)


def relu(r):
    slope = r.choice([0, 0.1, -0.5])
    return one_layer(
        "ReLU",
        f"relu_param {{ negative_slope: {slope} }}",
        r.choice("xy") if slope >= 0 else "y",
        x=shape(r, r.randint(1, 4)),
        values={"x": r.choice(["normal", "normal", 2])},
    )


def sigmoid(r):
    return one_layer("Sigmoid", "", r.choice("xy"), x=shape(r, r.randint(1, 4)))


def tanh(r):
    return one_layer("TanH", "", r.choice("xy"), x=shape(r, r.randint(1, 4)))


def dropout(r):
    settings = f"dropout_param {{ dropout_ratio: {r.choice([0.1, 0.5, 0.8])} }}"
    return one_layer("Dropout", settings, r.choice("xy"), x=shape(r, 4), phase=r.choice([0, 0, 1]))


def batch_norm(r):
    options = ["use_global_stats: true", "use_global_stats: false", "", ""]
    settings = (
        f"batch_norm_param {{ {r.choice(options)} eps: {r.choice([1e-5, 0.1])} "
        f"moving_average_fraction: {r.choice([0.999, 0.5])} }}"
    )
    x = (r.randint(4, 6), *shape(r, r.randint(2, 5), high=3)[1:])
    return one_layer(
        "BatchNorm", settings, r.choice("xy"), x=x, values={"it": "positive"}, phase=r.randint(0, 1)
    )


def scale(r):
    x = shape(r, r.randint(2, 4), low=2, high=4)
    axis = r.randrange(len(x))
    count = r.randint(0, len(x) - axis)
    settings = f"axis: {r.choice([axis, axis - len(x)])} bias_term: {flag(r)}"
    if r.random() < 0.3:
        return one_layer("Scale", f"scale_param {{ {settings} }}", x=x, s=x[axis : axis + count])
    if axis == 0:  # With nothing outside the scale, Caffe fails to accumulate its gradient.
        axis, count, settings = 1, -1, f"bias_term: {flag(r)}"
    return one_layer(
        "Scale", f"scale_param {{ {settings} num_axes: {count} }}", r.choice("xy"), x=x
    )


def softmax(r):
    x = shape(r, r.randint(1, 4), low=2)
    return one_layer("Softmax", f"softmax_param {{ axis: {r.randrange(-len(x), len(x))} }}", x=x)


def scores_and_labels(r):
    x = shape(r, r.randint(2, 4), low=3)
    axis = r.randrange(1, len(x))
    return axis, {"x": x, "label": x[:axis] + x[axis + 1 :], "values": {"label": x[axis]}}


def softmax_with_loss(r):
    axis, blobs = scores_and_labels(r)
    modes = [f"normalization: {mode}" for mode in ("FULL", "VALID", "BATCH_SIZE", "NONE")]
    settings = (
        f"loss_param {{ {r.choice([*modes, '', 'normalize: false', 'normalize: true'])} "
        f"{r.choice(['', 'ignore_label: 1'])} }} softmax_param {{ axis: {axis} }} "
        f"{r.choice(['', 'loss_weight: 0.3'])}"
    )
    return one_layer("SoftmaxWithLoss", settings, **blobs)


def euclidean_loss(r):
    x = shape(r, 3)
    other = r.choice([x, (x[0], x[1] * x[2])])
    return one_layer("EuclideanLoss", r.choice(["", "loss_weight: 2"]), x=x, target=other)


def accuracy(r):
    axis, blobs = scores_and_labels(r)
    ignored = r.choice(["", "ignore_label: 7", "ignore_label: 0" * (len(blobs["x"]) > 2)])
    settings = f"accuracy_param {{ axis: {axis} top_k: {r.randint(1, 3)} {ignored} }}"
    return one_layer("Accuracy", settings, r.choice(["y", "y by_class"]), backward=False, **blobs)


def split(r):
    return one_layer("Split", "", r.choice(["y", "y z", "y z w"]), x=shape(r, r.randint(1, 4)))


FAMILIES = [
    convolution,
    convolution_past_the_edge,
    pooling,
    inner_product,
    relu,
    sigmoid,
    tanh,
    dropout,
    batch_norm,
    scale,
    softmax,
    softmax_with_loss,
    euclidean_loss,
    accuracy,
    split,
]
