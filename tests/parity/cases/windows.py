"""The relatives of convolution and pooling."""

from tests.parity.building import flag, one_layer, shape

CHECK_GRADIENTS = True


def sliding(r, channels):
    """A window's settings, and an input that both it and its transpose fit."""
    space, axis = r.choice([1, 2, 2, 2, 3]), r.choice([1, 1, 1, 0, 2])
    kernel, stride, dilation = ([r.randint(1, n) for _ in range(space)] for n in (3, 3, 2))
    pad = [r.randint(0, k - 1) for k in kernel]
    size = [d * (k - 1) + r.randint(1, 5 - space) for k, d in zip(kernel, dilation, strict=True)]
    x = (*(r.randint(1, 2) for _ in range(axis)), channels, *size)
    return x, f"axis: {axis} kernel_size: {kernel} stride: {stride} pad: {pad} dilation: {dilation}"


def deconvolution(r):
    group = r.choice([1, 1, 2, 3])
    x, window = sliding(r, group * r.randint(1, 2))
    settings = (
        f"convolution_param {{ num_output: {group * r.randint(1, 3)} group: {group} {window} "
        f"bias_term: {flag(r)} }}"
    )
    if r.random() < 0.2:
        return one_layer("Deconvolution", settings, "y z", x=x, w=x)
    return one_layer("Deconvolution", settings, x=x)


def im2col(r):
    x, window = sliding(r, r.randint(1, 3))
    return one_layer("Im2col", f"convolution_param {{ {window} }}", x=x)


def spp(r):
    settings = f"spp_param {{ pyramid_height: {r.randint(1, 3)} pool: {r.choice(['MAX', 'AVE'])} }}"
    x = (*shape(r, 2, high=3), r.randint(6, 13), r.randint(6, 13))
    return one_layer("SPP", settings, x=x)


FAMILIES = [deconvolution, im2col, spp]
