"""The CUDA kernels: that they compile, and that they compute what the reference ones do."""

import re

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite import backends
from pycaffe_lite.backends.cuda import CudaBackend, launching
from pycaffe_lite.backends.window import Window
from pycaffe_lite.checking.kernel_calls import Call
from pycaffe_lite.checking.kernels import TOLERANCE, error_of, kernel_errors
from pycaffe_lite.cli.commands.device_query import check_kernels
from tests import devices
from tests.support import (
    data,
    dense,
    inputs,
    layer,
    make_net,
    make_solver,
    weights_of,
    write_digits,
)


def nvrtc_ptx(source, architecture):
    """With the options that CuPy gives. A warning fails."""
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")

    def filled(getter, program):
        _, size = getattr(nvrtc, f"nvrtcGet{getter}Size")(program)
        getattr(nvrtc, f"nvrtcGet{getter}")(program, buffer := bytearray(size))
        return buffer.decode().rstrip("\0")

    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
    options = [b"--std=c++17", b"-ftz=true", b"-arch=" + architecture]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    assert (status, filled("ProgramLog", program)) == (nvrtc.nvrtcResult.NVRTC_SUCCESS, "")
    return filled("PTX", program)


@pytest.mark.parametrize("architecture", [b"sm_75", b"sm_90"])
def test_every_kernel_compiles_without_atomics_or_barriers(architecture):
    ptx = nvrtc_ptx(launching.source(), architecture)
    assert set(re.findall(r"\.entry (\w+)", ptx)) == set(launching.declarations())
    assert not re.search(r"\b(atom|red|bar|barrier|shfl)\.|\.shared\b", ptx)


@pytest.mark.parametrize("seed", range(30))
def test_the_kernels_match_the_reference(device, seed):
    device.chunk_elements = [1, 3000, device.chunk_elements][seed % 3]
    assert not {k: error for k, error in kernel_errors(device, [seed]).items() if error > TOLERANCE}


def test_the_devices_check_reaches_every_kernel_and_every_override(device, monkeypatch):
    launched, launch = set(), device.launch
    monkeypatch.setattr(device, "launch", lambda name, *a: (launched.add(name), launch(name, *a)))
    reference = backends.Backend
    kernels = [name for name in dir(reference) if not name.startswith("_")]
    overrides = {k for k in kernels if getattr(CudaBackend, k) is not getattr(reference, k)}
    assert set(kernel_errors(device)) == overrides - {"record"}
    assert launched == set(launching.declarations())


def test_the_devices_check_names_wrong_kernels(monkeypatch):
    faults = {
        "x[in] > best": "x[in] >= best",
        "sum[k] += b_weight * other[k]": "sum[k] += NAN * other[k]",
        "if (8 * i + k < size) factors": "factors",
    }
    source = launching.source()
    for right, wrong in faults.items():
        source = source.replace(right, wrong)
    monkeypatch.setattr(launching, "source", lambda: source)
    named = "wrong results: max_pool, weighted_sum, draw_dropout$"
    with (
        backends.using(devices.stand_in()),
        pytest.raises(caffe.CaffeError, match=named),
    ):
        check_kernels(0)


def whole_numbers(*shape):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32)


@pytest.mark.parametrize(
    ("window", "size", "out_size"),
    [
        (Window((), (), (), ()), (), ()),
        (Window((2,) * 4, (1,) * 4, (0,) * 4, (1,) * 4), (3, 2, 3, 4), (2, 1, 2, 3)),
        (Window((5, 2), (3, 1), (0, 0), (1, 1)), (4, 3), (1, 2)),  # It overhangs the input.
        (Window((1, 1), (2, 3), (0, 0), (1, 1)), (6, 6), (3, 2)),  # It skips inputs.
        (Window((2, 2), (2**32 - 1, 1), (0, 3), (1, 4)), (3, 2), (1, 4)),
    ],
)
@pytest.mark.parametrize(("batch", "channels"), [(2, 1), (2, 2), (0, 1), (0, 2)])
def test_unusual_windows(device, window, size, out_size, batch, channels):
    x, y = whole_numbers(batch, 2 * channels, *size), whole_numbers(batch, 4, *out_size)
    w = whole_numbers(4, channels, *window.kernel)
    assert error_of(device, Call("convolve", x, w, whole_numbers(4), y, window, 2)) == 0
    assert error_of(device, Call("convolve_input_grad", y, w, x, window, 2)) == 0
    assert error_of(device, Call("convolve_weight_grad", x, y, w, window, 2)) == 0


def test_pooling_with_a_stride_beyond_32_bits(device):
    window = Window((2, 2), (2**32 - 1, 1), (0, 0), (1, 1))
    x, y = whole_numbers(2, 3, 2, 4), whole_numbers(2, 3, 1, 3)
    assert error_of(device, Call("average_pool", x, y, window)) == 0
    assert error_of(device, Call("average_pool_grad", y, x, window)) == 0


@pytest.mark.parametrize(
    ("channels", "size", "filters", "kernel", "stride"),
    [(64, 28, 256, 1, 1), (256, 7, 256, 3, 1), (256, 14, 128, 1, 2), (3, 33, 64, 7, 2)],
)
def test_resnets_convolutions(device, channels, size, filters, kernel, stride):
    for call in convolutions(channels, size, filters, kernel, stride):
        assert error_of(device, call) <= TOLERANCE


def convolutions(channels, size, filters, kernel, stride):
    """Values with all their digits, so that a slip into TF32 shows."""
    window = Window((kernel,) * 2, (stride,) * 2, (kernel // 2,) * 2, (1, 1))
    out_size, random = (size - 1) // stride + 1, np.random.default_rng(0)
    x = random.standard_normal((4, channels, size, size), np.float32)
    w = random.standard_normal((filters, channels, kernel, kernel), np.float32)
    y = random.standard_normal((4, filters, out_size, out_size), np.float32)
    return [
        Call("convolve", x, w, None, y, window, 1),
        Call("convolve_input_grad", y, w, x, window, 1),
        Call("convolve_weight_grad", x, y, w, window, 1),
    ]


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (2, 3, 0), (64, 2), (65, 2), (5, 2, 900)])
def test_sums_of_no_terms_and_of_several_rounds(device, shape):
    assert error_of(device, Call("channel_sums", whole_numbers(*shape))) == 0


def test_arrays_in_another_order_or_type_are_converted(device):
    x, y = whole_numbers(4, 3), whole_numbers(3, 8)
    on_device, scale = device.xp.asarray(y), np.array([1, 2, 3])
    source, target = device.xp.asarray(x.T.copy()).T, on_device.T[::2]
    device.channel_affine(source, target, scale=device.xp.asarray(scale), add=True)
    y.T[::2] += x * scale
    np.testing.assert_array_equal(on_device.get(), y)


def test_dropout_draws_fair_and_fresh_masks(device):
    count = 40_001
    net = make_net(
        "force_backward: true "
        + inputs(x=(count,))
        + layer("Dropout", "x", "y", "dropout_param { dropout_ratio: 0.75 }")
    )
    caffe.set_random_seed(1)
    first, second = (net.forward(x=np.ones(count))["y"].copy() for _ in range(2))
    assert set(first) == {0, 4}
    np.testing.assert_array_equal(net.backward(y=np.ones(count))["x"], second)
    for events, chance in [
        (first, 1 / 4),
        (first * second, 1 / 16),
        (first[1:] * first[:-1], 1 / 16),
    ]:
        assert np.mean(events > 0) == pytest.approx(chance, abs=5 * (chance / count) ** 0.5)


def test_a_resumed_run_with_dropout_is_exact(device):
    write_digits()
    net = data() + dense("data", "a", 30) + layer("Dropout", "a", "a") + dense("a", "b", 3)
    net += layer("SoftmaxWithLoss", "b label", "loss")
    settings = 'base_lr: 0.1 momentum: 0.9 lr_policy: "fixed" snapshot_prefix: "s"'
    unbroken = make_solver(net, settings)
    unbroken.step(3)
    unbroken.snapshot()
    unbroken.step(3)
    resumed = make_solver(net, settings)
    resumed.restore("s_iter_3.solverstate")
    resumed.step(3)
    np.testing.assert_equal(weights_of(resumed.net), weights_of(unbroken.net))
