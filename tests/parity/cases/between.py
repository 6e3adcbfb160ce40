"""Layers between convolutions, where Python holds no blob and so the memory order is free."""

from tests.support import conv, dense, inputs, layer

CHECK_GRADIENTS = True

# Each is (type, bottoms, settings). `a` and `b` have shape (2, 3, 4, 4), and `c` (2, 1, 2, 2).
KEEP_SHAPE = [
    ("AbsVal", "a", ""),
    ("BNLL", "a", ""),
    ("ELU", "a", "elu_param { alpha: -0.5 }"),
    ("Exp", "a", "exp_param { base: 0.7 }"),
    ("Log", "a", "log_param { scale: 0.1 shift: 3 }"),
    ("Power", "a", "power_param { power: 2 scale: -0.3 shift: 0.2 }"),
    ("PReLU", "a", ""),
    ("PReLU", "a", "prelu_param { channel_shared: true }"),
    ("Bias", "a", ""),
    ("Bias", "a", "bias_param { axis: 2 }"),
    ("Bias", "a b", "bias_param { axis: 0 }"),
    ("Eltwise", "a b", ""),
    ("Eltwise", "a b", "eltwise_param { coeff: [2, -3] }"),
    ("Eltwise", "a b", "eltwise_param { operation: PROD }"),
    ("Eltwise", "a b", "eltwise_param { operation: MAX }"),
    ("LRN", "a", "lrn_param { local_size: 3 }"),
    ("LRN", "a", "lrn_param { local_size: 3 norm_region: WITHIN_CHANNEL }"),
    ("MVN", "a", ""),
    ("MVN", "a", "mvn_param { normalize_variance: false across_channels: true }"),
    ("Reshape", "a", "reshape_param { shape { dim: [0, 0, 0, 0] } }"),
    ("Deconvolution", "a", "convolution_param { num_output: 3 group: 3 kernel_size: 3 pad: 1 }"),
]
CHANGE_SHAPE = [
    ("Concat", "a b a", ""),
    ("Concat", "a b", "concat_param { axis: 0 }"),
    ("Concat", "a b", "concat_param { axis: 3 }"),
    ("Crop", "a c", "crop_param { offset: [1, 2] }"),
    ("Crop", "a c", "crop_param { axis: 1 offset: 1 }"),
    ("Deconvolution", "a", "convolution_param { num_output: 2 kernel_size: 2 stride: 2 }"),
    ("Flatten", "a", "flatten_param { axis: 2 }"),
    ("Im2col", "a", "convolution_param { kernel_size: 3 }"),
    ("Reduction", "a", "reduction_param { axis: 3 operation: SUMSQ }"),
    ("Reshape", "a", "reshape_param { shape { dim: [0, 4, 3, -1] } }"),
    ("SPP", "a", "spp_param { pyramid_height: 2 }"),
    ("Tile", "a", "tile_param { tiles: 2 }"),
]


def surrounded(middle, *tops):
    """Convolutions make the bottoms that `middle` reads, and read its `tops`."""
    net = "force_backward: true " + inputs(x=(2, 2, 4, 4))
    for name, (filters, kernel) in {"a": (3, 1), "b": (3, 1), "c": (1, 3)}.items():
        if f'bottom: "{name}"' in middle:
            net += conv("x", name, filters, f"kernel_size: {kernel} bias_term: false")
    return net + middle + "".join(conv(top, f"{top}_out", 2, "kernel_size: 1") for top in tops)


def each_layer():
    nets = [
        surrounded(layer(kind, bottoms, "y", settings), "y")
        for kind, bottoms, settings in KEEP_SHAPE + CHANGE_SHAPE
    ]
    for settings in ("slice_point: 1", "axis: 0", "axis: 2"):
        middle = layer("Slice", "a", "y z", f"slice_param {{ {settings} }}")
        nets.append(surrounded(middle, "y", "z"))
    return [{"net": net} for net in nets]


def shared_memory():
    """Split and Flatten may share one blob's memory among readers that want different orders."""
    middle = layer("Flatten", "a", "flat") + layer("TanH", "a", "u") + dense("flat", "v", 2)
    return [{"net": surrounded(middle + layer("Eltwise", "a u b", "y"), "y", "a")}]


FAMILIES = [each_layer, shared_memory]
