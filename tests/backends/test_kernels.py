"""The tuned kernels against the reference ones, on awkward shapes and in every memory order."""

import os
import random
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from pycaffe_lite import backends
from pycaffe_lite.backends.arrays import channels_last_view
from pycaffe_lite.backends.cpu import plans
from pycaffe_lite.backends.reference.lrn import Neighborhood
from pycaffe_lite.backends.reference.normalization import ScaledOutput
from pycaffe_lite.backends.threads import set_num_threads
from pycaffe_lite.backends.update_step import UpdateStep
from pycaffe_lite.backends.window import Window
from pycaffe_lite.solver.rules import RULES
from pycaffe_lite.solver.update import update
from tests.support import ROOT, assert_close

TUNED, REFERENCE = backends.cpu_backend("cpu"), backends.cpu_backend("numpy")
# On and around the widths of a register and of a tile.
AWKWARD = [1, 2, 3, 7, 8, 9, 15, 16, 17, 20, 33, 48, 50, 64, 65, 130]
MARGIN, GUARD = 64, 12345


@pytest.fixture(params=range(25))
def seed(request):
    """It also picks the number of threads."""
    set_num_threads([1, 2, 3, 7][request.param % 4])
    yield request.param
    set_num_threads(None)


def fenced(values):
    """A copy in the same memory order, with guard values on both sides; and the whole memory."""
    memory = np.full(values.size + 2 * MARGIN, GUARD, values.dtype)
    copy = np.ndarray(values.shape, values.dtype, memory, MARGIN * 4, values.strides)
    copy[...] = values
    return copy, memory


def compare(kernel, *args, **options):
    """Both backends must leave the same in every array, and nothing outside them."""
    outcomes = []
    for ops in (TUNED, REFERENCE):
        copies = {i: fenced(arg) for i, arg in enumerate(args) if isinstance(arg, np.ndarray)}
        given = [copies[i][0] if i in copies else arg for i, arg in enumerate(args)]
        returned = getattr(ops, kernel)(*given, **options)
        for _, memory in copies.values():
            assert (memory[:MARGIN] == GUARD).all() and (memory[-MARGIN:] == GUARD).all()
        outcomes.append(
            [*(copy for copy, _ in copies.values()), 0 if returned is None else returned]
        )
    for found, expected in zip(*outcomes, strict=True):
        assert_close(found, expected, 1e-5, kernel)
    return outcomes[1]


def tensor(r, *shape, dtype=np.float32, any_order=True):
    flat = np.random.default_rng(r.getrandbits(32)).standard_normal(np.prod(shape)).astype(dtype)
    if any_order and r.random() < 0.7:
        return channels_last_view(flat, shape)
    return flat.reshape(shape)


def test_gemm(seed):
    r = random.Random(seed)
    m, n, k = r.choice(AWKWARD), r.choice([*AWKWARD, 700]), r.choice([*AWKWARD, 513, 1100])
    for flips in product([False, True], repeat=3):
        a, b, out = (
            tensor(r, *shape[::-1]).T if flip else tensor(r, *shape)
            for shape, flip in zip([(m, k), (k, n), (m, n)], flips, strict=True)
        )
        compare("gemm", a, b, out, add=r.random() < 0.5)


def test_copy(seed):
    r = random.Random(seed)
    shape = (
        r.randint(1, 9),
        r.choice(AWKWARD),
        *(r.randint(1, 20) for _ in range(r.randint(0, 2))),
    )
    compare("copy", tensor(r, *shape), tensor(r, *shape), add=r.random() < 0.5)


def test_copy_takes_slices():
    source, target = np.arange(12, dtype=np.float32).reshape(3, 4), np.zeros((3, 4), np.float32)
    TUNED.copy(source[:, ::-2], target[:, :2])
    assert target.tolist() == [[3, 1, 0, 0], [7, 5, 0, 0], [11, 9, 0, 0]]


@pytest.mark.parametrize("kind", ["general", "pointwise", "depthwise"])
def test_convolution(kind, seed):
    r = random.Random(seed)
    axes, groups = r.choice([1, 2, 2, 2, 3]), r.choice([1, 1, 2, 5])
    ranges = [(1, 4), (1, 3), (0, 2), (1, 2)]
    if kind == "pointwise":
        ranges[:3] = (1, 1), (1, 1), (0, 0)
    window = Window(*(tuple(r.randint(*span) for _ in range(axes)) for span in ranges))
    size = [extent + r.randint(0, 20 // axes) for extent in window.extent]
    steps = zip(size, window.pad, window.extent, window.stride, strict=True)
    out_size = [(n + 2 * p - e) // s + 1 for n, p, e, s in steps]
    batch, channels, filters = r.randint(1, 5), r.choice(AWKWARD[:12]), r.choice(AWKWARD)
    if kind == "depthwise":
        groups, channels, filters = filters, 1, 1
    x, y = tensor(r, batch, channels * groups, *size), tensor(r, batch, filters * groups, *out_size)
    w = tensor(r, filters * groups, channels, *window.kernel, any_order=False)
    bias = r.choice([None, tensor(r, filters * groups, any_order=False)])
    compare("convolve", x, w, bias, y, window, groups)
    compare("convolve_input_grad", y, w, x, window, groups)
    compare("convolve_weight_grad", x, y, w, window, groups)


def test_pooling(seed):
    r = random.Random(seed)
    kernel = (r.randint(1, 4), r.randint(1, 4))
    stride, pad = tuple(r.randint(1, k) for k in kernel), tuple(r.randrange(k) for k in kernel)
    window, size = Window(kernel, stride, pad, (1, 1)), (r.randint(4, 15), r.randint(4, 15))
    steps = zip(size, kernel, stride, pad, strict=True)
    out_size = [min(-(-(n + 2 * p - k) // s), (n + p - 1) // s) + 1 for n, k, s, p in steps]
    leading = r.randint(1, 5), r.choice(AWKWARD)
    x, y = tensor(r, *leading, *size), tensor(r, *leading, *out_size)
    x[...] = np.round(x)  # Ties must go the same way.
    *_, argmax, _ = compare("max_pool", x, y, tensor(r, *y.shape, dtype=np.int32), window)
    compare("max_pool_grad", y, argmax, x, window)
    compare("average_pool", x, y, window)
    compare("average_pool_grad", y, x, window)


def test_channels_and_activations(seed):
    r = random.Random(seed)
    shape = (r.randint(1, 40), r.choice(AWKWARD), *[r.randint(1, 9)] * r.randint(0, 2))
    x, y, z = (tensor(r, *shape) for _ in range(3))
    scale, shift = (r.choice([None, tensor(r, shape[1], any_order=False)]) for _ in range(2))
    compare("channel_sums", abs(x))
    compare("channel_sums", abs(x), abs(y))
    compare("channel_affine", x, y, scale=scale, shift=shift, add=r.random() < 0.5)
    for terms in ([x], [x, z], [x, z, x]):
        coeffs = [r.choice([1.0, -0.5]) for _ in terms]
        TUNED.weighted_sum(terms, coeffs, y)
        assert_close(y, sum(c * term for c, term in zip(coeffs, terms, strict=True)), 1e-6)
    compare("relu", x, y, r.choice([0.0, 0.1]))
    compare("relu_grad", x, y, z, r.choice([0.0, -0.3]))


@pytest.mark.parametrize("in_place", [False, True])
def test_normalization(in_place, seed):
    r = random.Random(seed)
    shape = (r.randint(4, 40), r.choice(AWKWARD), *[r.randint(1, 9)] * r.randint(0, 2))
    x, dy, other = (tensor(r, *shape) for _ in range(3))
    x += 3
    compare("channel_moments", x)
    mean, inverse_std, scale, shift = (tensor(r, shape[1], any_order=False) for _ in range(4))
    settings = (scale, r.choice([None, shift]), r.choice([None, 0.0, 0.1]))
    has_tail, frozen, outcomes = r.random() < 0.8, r.random() < 0.3, []
    for ops in (TUNED, REFERENCE):
        source, grad, unit, y, dx = (a.copy("K") for a in (x, dy, other, other, other))
        y, dx = (source, grad) if in_place else (y, dx)
        tail = ScaledOutput(y, *settings) if has_tail else None
        ops.normalize(source, unit, mean, inverse_std, tail)
        sums = ops.normalize_grad(grad, dx, unit, inverse_std, frozen, tail)
        outcomes.append([source, grad, unit, y, dx, *sums])
    for found, expected in zip(*outcomes, strict=True):
        assert_close(found, expected, 1e-5)


def test_lrn(seed):
    r = random.Random(seed)
    shape = (r.randint(1, 5), r.choice(AWKWARD), r.randint(1, 15), r.randint(1, 15))
    near = Neighborhood((1,), r.choice([1, 3, 5, 9]), r.choice([1, 2]), 0.3, 0.75)
    x, y, base, dx = (channels_last_view(tensor(r, *shape).ravel(), shape) for _ in range(4))
    *_, base, _ = compare("lrn", x, y, base, near)
    compare("lrn_grad", x, base, y, dx, near)


def test_lstm_cell(seed):
    r = random.Random(seed)
    streams, size = r.randint(1, 70), r.choice(AWKWARD)
    z, dz = (tensor(r, streams, 4 * size) * r.choice([1e-4, 1, 50]) for _ in range(2))
    cont = np.float32([[r.random() < 0.8] for _ in range(streams)])
    c_before, c, h, dc = (tensor(r, streams, size) for _ in range(4))
    gates, _, _, c, *_ = compare("lstm_cell", z, cont, c_before, c, h)
    compare("lstm_cell_grad", gates, cont, c_before, c, dc, h, dz)


def test_gates_are_right_to_the_last_digits_everywhere():
    sizes = np.concatenate([np.geomspace(1e-30, 1e30, 2000), np.linspace(0, 86, 4000), [np.inf]])
    x = np.float32([*sizes, *-sizes, np.nan])
    gates, state = np.tile(x, (1, 4)), np.zeros((3, 1, len(x)), np.float32)
    TUNED.lstm_cell(gates, np.ones((1, 1), np.float32), *state)
    sigmoids, *_, tangents = gates.reshape(4, -1)
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(sigmoids, 1 / (1 + np.exp(-x.astype(float))), 4e-7, 2e-38)
    np.testing.assert_allclose(tangents, np.tanh(x.astype(float)), 4e-7)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("penalty", ["L1", "L2"])
@pytest.mark.parametrize("proximal", [False, True])
def test_fused_update(rule, penalty, proximal):
    step = UpdateStep(rule, penalty, proximal, 0.5, 0.1, 0.7, 0.9, 0.99, 1e-4, 1.5, 0.3, 0.8)
    for count in (1, 17, 20_003):
        arrays = np.random.default_rng(count).standard_normal((2 + RULES[rule].history, count))
        arrays[0, ::5], arrays[2:] = 0, abs(arrays[2:])
        fused, plain = arrays.astype(np.float32), arrays.astype(np.float32)
        assert TUNED.fused_update(step, fused[0], fused[1], fused[2:])
        update(np, step, plain[0], plain[1], plain[2:])
        for found, expected in zip(fused, plain, strict=True):
            assert_close(found, expected, 1e-6)
        np.testing.assert_array_equal(fused[0] == 0, plain[0] == 0)


def test_plans_for_ever_new_shapes_stay_within_their_budget(monkeypatch):
    monkeypatch.setattr(plans, "TABLE_BUDGET", 1 << 20)
    w, window = np.ones((2, 1, 1, 1), np.float32), Window((1, 1), (1, 1), (0, 0), (1, 1))

    def convolve(width):
        x, y = np.ones((1, 1, 100, width), np.float32), np.zeros((1, 2, 100, width), np.float32)
        TUNED.convolve(x, w, None, y, window, 1)
        assert y.all()

    convolve(300)
    tracemalloc.start()
    for width in range(200, 300):  # Their tables come to 40 MB.
        convolve(width)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 2 * plans.TABLE_BUDGET


def big_product(seed):
    a, b = np.random.default_rng(seed).standard_normal((2, 200, 200), np.float32)
    TUNED.gemm(a, b, out := np.empty_like(a))
    assert_close(out, a.astype(float) @ b, 1e-5)
    return out


def test_python_threads_can_run_kernels_at_once_and_get_the_same_bits():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(big_product, [0, 1] * 50))
    for seed, result in zip([0, 1] * 50, results, strict=True):
        np.testing.assert_array_equal(result, big_product(seed))


def run_python(*args, folder=ROOT, **environment):
    command, environment = [sys.executable, *args], {**os.environ, **environment}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=600)
    assert done.returncode == 0, done.stdout.decode()[-3000:] + done.stderr.decode()[-3000:]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_kernels_work_after_a_fork():
    run_python(
        "-c",
        "import os; from tests.backends.test_kernels import big_product\n"
        "big_product(0); child = os.fork(); big_product(1)\n"
        "assert child == 0 or os.waitpid(child, 0)[1] == 0",
    )


def test_kernels_on_a_processor_with_narrow_vectors():
    selection = "not narrow_vectors and not fork"
    run_python(
        *("-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", selection),
        NUMBA_CPU_NAME="generic",
        NUMBA_CPU_FEATURES="",
    )


def test_kernels_run_where_no_cache_can_be_written():
    copy = shutil.copytree(
        ROOT / "pycaffe_lite", Path("pycaffe_lite"), ignore=shutil.ignore_patterns("__pycache__")
    )
    blocked = copy.resolve() / "backends/cpu/__pycache__"
    blocked.touch()  # Unlike permissions, a file in the way also stops root.
    run_python(
        "-c",
        "import numpy as np; from pycaffe_lite import backends; x = np.float32([-1, 2])\n"
        f"backends.current().relu(x, x, 0); assert x.tolist() == [0, 2]\n"
        f"assert backends.__file__.startswith({str(copy.resolve())!r})",
        folder=".",
        **dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked)),
    )
