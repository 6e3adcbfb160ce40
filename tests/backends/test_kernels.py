"""The tuned kernels against the reference ones, on awkward shapes and in every memory order."""

import os
import random
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from inspect import unwrap
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from pycaffe_lite import backends
from pycaffe_lite.backends.arrays import channels_last_view
from pycaffe_lite.backends.cpu import remembering, sparse_gradients
from pycaffe_lite.backends.cpu.winograd import backward as winograd
from pycaffe_lite.backends.reference.lrn import Neighborhood
from pycaffe_lite.backends.reference.normalization import ScaledOutput
from pycaffe_lite.backends.threads import set_num_threads
from pycaffe_lite.backends.update_step import UpdateStep
from pycaffe_lite.backends.window import Summing, Window
from pycaffe_lite.checking.kernel_calls import Call, random_calls
from pycaffe_lite.checking.kernels import TOLERANCE, error_of
from pycaffe_lite.solver.rules import RULES
from pycaffe_lite.solver.update import update
from tests.support import ROOT, assert_close

TUNED, REFERENCE = backends.cpu_backend("cpu"), backends.cpu_backend("numpy")
# On and around the widths of a register and of a tile.
AWKWARD = [1, 2, 3, 7, 8, 9, 15, 16, 17, 20, 33, 48, 50, 64, 65, 130]


@pytest.fixture(params=range(25))
def seed(request):
    """It also picks the number of threads."""
    set_num_threads([1, 2, 3, 7][request.param % 4])
    yield request.param
    set_num_threads(None)


def compare(kernel, *args, **options):
    """Both backends must leave the same in every array, and nothing outside them."""
    assert error_of(TUNED, Call(kernel, *args, **options)) <= TOLERANCE, kernel


def tensor(r, *shape):
    flat = np.random.default_rng(r.getrandbits(32)).standard_normal(np.prod(shape), np.float32)
    return channels_last_view(flat, shape) if r.random() < 0.7 else flat.reshape(shape)


def reordered(call, r):
    """Its arguments, with most of the activations channels-last. Weights are never so."""
    weights = {"convolve": 1, "convolve_input_grad": 1, "convolve_weight_grad": 2}.get(call.kernel)
    copies = {}

    def reorder(value):
        if isinstance(value, ScaledOutput):
            return value._replace(y=reorder(value.y))
        if isinstance(value, list):
            return list(map(reorder, value))
        if not isinstance(value, np.ndarray) or value.ndim < 3:
            return value
        last = np.moveaxis(np.moveaxis(value, 1, -1).copy(), -1, 1)
        return copies.setdefault(id(value), last if r.random() < 0.8 else value)

    return [arg if at == weights else reorder(arg) for at, arg in enumerate(call.args)]


def test_the_calls_that_check_a_gpu(seed):
    r = random.Random(seed)
    for call in random_calls(seed, AWKWARD):
        if unwrap(getattr(type(TUNED), call.kernel)) is not getattr(type(REFERENCE), call.kernel):
            compare(call.kernel, *reordered(call, r), **call.options)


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


def test_prelu(seed):
    r = random.Random(seed)
    shape = (r.randint(1, 5), r.choice(AWKWARD), *(r.randint(1, 40) for _ in range(2)))
    x, y, dx = (channels_last_view(tensor(r, *shape).ravel(), shape) for _ in range(3))
    slopes = tensor(r, 1, r.choice([1, shape[1]]))[0]
    compare("prelu", x, y, slopes)
    compare("prelu_grad", x, y, r.choice([None, dx]), slopes)


def test_gradients_by_winograds_method(seed, monkeypatch):
    monkeypatch.setattr(winograd, "applies", lambda *_: True)
    r = random.Random(seed)
    side, groups, batch = r.choice([3, 3, 5]), r.choice([1, 1, 2]), r.randint(1, 5)
    window = Window((side, side), (1, 1), (r.randrange(side), r.randrange(side)), (1, 1))
    size, (channels, filters) = (r.randint(5, 23), r.randint(5, 23)), r.choices(AWKWARD[1:], k=2)
    out_size = (n + 2 * pad - side + 1 for n, pad in zip(size, window.pad, strict=True))
    x, y = tensor(r, batch, groups * channels, *size), tensor(r, batch, groups * filters, *out_size)
    w = np.ascontiguousarray(tensor(r, groups * filters, channels, side, side))
    compare("convolve_input_grad", y, w, x, window, groups)
    compare("convolve_weight_grad", x, y, w, window, groups)


def test_gradients_from_few_nonzeros(seed):
    r = random.Random(seed)
    axes, channels, filters = r.choice([1, 2, 2, 3]), r.choice([13, 16, 20, 33]), r.choice(AWKWARD)
    kernel = tuple(r.randint(*{1: (10, 14), 2: (4, 6), 3: (3, 3)}[axes]) for _ in range(axes))
    stride, pad, dilation = (r.choices(each, k=axes) for each in ([1, 1, 2], [0, 1, 3], [1, 2]))
    window = Window(kernel, tuple(stride), tuple(pad), (*dilation[1:], 1))
    size = [extent + r.randint(0, 12 // axes) for extent in window.extent]
    steps = zip(size, pad, window.extent, stride, strict=True)
    x = tensor(r, batch := r.randint(7, 9), channels, *size)
    y = tensor(r, batch, filters, *((n + 2 * p - e) // s + 1 for n, p, e, s in steps))
    y[y < r.choice([-9, 0.7, 3])] = 0
    w = np.ascontiguousarray(tensor(r, filters, channels, *kernel))
    assert sparse_gradients.pay(w, y, window, 1)
    compare("convolve_input_grad", y, w, x, window, 1, Summing.SPARSE)
    compare("convolve_weight_grad", x, y, w, window, 1, Summing.SPARSE)


@pytest.mark.parametrize("groups", [1, 20], ids=["winograd", "depthwise"])
@pytest.mark.parametrize("size", [(1, 1), (1, 4), (4, 1)])
@pytest.mark.parametrize("pad", [0, 2], ids=["result", "input"])
def test_a_batch_of_maps_with_an_axis_of_length_one(groups, size, pad, monkeypatch):
    monkeypatch.setattr(winograd, "applies", lambda *_: True)
    r, window = random.Random(0), Window((3, 3), (1, 1), (pad, pad), (1, 1))
    w, sizes = np.ascontiguousarray(tensor(r, 20, 20 // groups, 3, 3)), [np.add(size, 2), size]
    for _ in range(8):  # Memory orders.
        x, y = (tensor(r, 3, 20, *map(int, n)) for n in (sizes[::-1] if pad else sizes))
        compare("convolve", x, w, None, y, window, groups)
        compare("convolve_input_grad", y, w, x, window, groups)
        compare("convolve_weight_grad", x, y, w, window, groups)


def test_suppression(seed):
    r, generator = random.Random(seed), np.random.default_rng(seed)
    corners = generator.integers(0, 12, (r.randint(1, 4), r.choice([0, 1, 90]), 4))
    boxes = np.float32(corners) + np.float32([0, 0, 3, 3])
    boxes[:, 7::31, 1], boxes[:, 5::43, 2] = np.nan, np.inf
    passed = generator.random(boxes.shape[:2]) < 0.8
    given = boxes, passed, r.choice([0, 0.25, 0.75]), r.choice([None, 5, 500]), r.choice([1, 0.9])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(TUNED.suppress(*given), REFERENCE.suppress(*given))


def test_the_products_of_a_recurrent_step(seed):
    r = random.Random(seed)
    rows, depth, columns = r.choice(AWKWARD), r.choice([*AWKWARD, 513]), r.choice(AWKWARD)
    a, out, plus = tensor(r, rows, depth), tensor(r, rows, columns), tensor(r, rows, columns)
    b = r.choice([tensor(r, depth, columns), tensor(r, columns, depth).T])
    expected = a.astype(float) @ b + out * (add := r.random() < 0.5)
    TUNED.multiplier(b)(a, out, add)
    assert_close(out, expected, TOLERANCE)
    compare("scale_rows", out, tensor(r, rows, 1), out, r.choice([None, plus]))


def test_pruning_kernels(seed):
    r = random.Random(seed)
    latent, other = (tensor(r, r.choice([*AWKWARD, 70_001]), 2).T.copy()[0] for _ in range(2))
    other, latent[::3] = np.resize(other, latent.shape), 0
    compare("threshold", latent, other, r.choice([0, 0.5, abs(float(latent[-1]))]))
    compare("scale_where_zero", latent, other, r.choice([0, 0.5]))


def test_copy_takes_slices():
    source, target = np.arange(12, dtype=np.float32).reshape(3, 4), np.zeros((3, 4), np.float32)
    TUNED.copy(source[:, ::-2], target[:, :2])
    assert target.tolist() == [[3, 1, 0, 0], [7, 5, 0, 0], [11, 9, 0, 0]]


def test_copy_between_random_slices(seed):
    r = random.Random(seed)
    shape = [r.choice([1, 2, 9, 33]) for _ in range(r.randint(2, 4))]
    cuts = [
        tuple(slice(1, 1 + n * step, step) for n in shape for step in r.choices([1, 1, 1, 2]))
        for _ in range(2)
    ]
    source, target = (tensor(r, *(part.stop + 1 for part in cut)) for cut in cuts)
    expected = target.copy()
    expected[cuts[1]] = source[cuts[0]]
    TUNED.copy(source[cuts[0]], target[cuts[1]])
    np.testing.assert_array_equal(target, expected)


def test_lrn(seed):
    r = random.Random(seed)
    shape = (r.randint(1, 5), r.choice(AWKWARD), r.randint(1, 15), r.randint(1, 15))
    near = Neighborhood((1,), r.choice([1, 3, 5, 9]), r.choice([1, 2]), 0.3, 0.75)
    x, y, base, dx = (channels_last_view(tensor(r, *shape).ravel(), shape) for _ in range(4))
    compare("lrn", x, y, base, near)
    REFERENCE.lrn(x, y, base, near)
    compare("lrn_grad", x, base, y, dx, near)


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
    monkeypatch.setattr(remembering, "TABLE_BUDGET", 1 << 20)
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
    assert kept < 2 * remembering.TABLE_BUDGET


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
