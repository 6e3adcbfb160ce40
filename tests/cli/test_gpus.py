"""Choosing a GPU, and each way in which one can fail to start."""

import re
import sys
from types import SimpleNamespace

import pytest

import pycaffe_lite as caffe
from pycaffe_lite import backends
from pycaffe_lite.backends.cuda import opening
from tests import cublas_on_cpu, strict_device
from tests.support import data, dense, layer, write, write_digits

SOLVER = 'net: "net" base_lr: 0.1 lr_policy: "fixed" max_iter: 5 snapshot_prefix: "a" '
TEST = "test -model net -weights a_iter_5.caffemodel -iterations 1"


@pytest.fixture(autouse=True)
def files(in_scratch_folder):
    write_digits()
    write("net", data() + dense("data", "a", 3) + layer("SoftmaxWithLoss", "a label", "loss"))
    write("solver", SOLVER)
    write("wishing", SOLVER + "solver_mode: GPU")


@pytest.fixture(autouse=True)
def gpus(monkeypatch):
    """The properties of each GPU that the stand-ins for NVIDIA's libraries have."""
    found = [{"name": b"First", "maxThreadsDim": (1, 2, 3)}]

    def device(number):
        if number >= len(found):
            raise RuntimeError("invalid device ordinal")
        return SimpleNamespace(use=lambda: None, compute_capability=found[number].get("sm", "75"))

    cuda = SimpleNamespace(**vars(strict_device.xp.cuda), Device=device)
    cuda.runtime = SimpleNamespace(
        getDeviceCount=found.__len__,
        getDeviceProperties=found.__getitem__,
        runtimeGetVersion=lambda: 13000,
    )
    monkeypatch.setattr(strict_device.xp, "cuda", cuda)
    monkeypatch.setitem(sys.modules, "cupy", strict_device.xp)
    monkeypatch.setitem(sys.modules, "nvmath.bindings.cublas", cublas_on_cpu)
    monkeypatch.setattr(opening, "_cudnn", lambda: None)
    monkeypatch.setattr(backends, "_device", 0)
    opening._started.cache_clear()
    yield found
    opening._started.cache_clear()


def test_one_gpu_trains_and_a_test_takes_the_first_of_several(run, gpus):
    assert "Use GPU with device ID 0" in run("train -solver solver -gpu all")
    gpus.append({"name": b"Second"})
    assert "Use GPU with device ID 1" in run(f"{TEST} -gpu 1,0")
    assert "GPU numbers with commas between, not '0;1'" in run("train -solver solver -gpu 0;1", 1)


def test_device_query(run, gpus):
    gpus.append({"name": b"Second"})
    assert re.findall(r"Name: +(.*)", run("device_query")) == ["First", "Second"]
    assert re.search(r"Maximum dimension of block: +1, 2, 3\n", run("device_query -gpu 0"))
    assert "no usable GPU 2" in run("device_query -gpu 2", 1)


def test_asking_for_the_gpu_again_starts_nothing_anew():
    caffe.set_mode_gpu()
    first = backends.current()
    caffe.set_mode_gpu()
    assert backends.current() is first


class CompileException(Exception):
    """Like CuPy's, it is no RuntimeError."""


def raising(error):
    def fail(*args, **kwargs):
        raise error

    return fail


def uninstall(patch, package):
    def find_spec(name, *_):
        if name == package:
            raise ModuleNotFoundError(name=name)

    patch.setattr(sys, "meta_path", [SimpleNamespace(find_spec=find_spec), *sys.meta_path])
    for name in [name for name in sys.modules if name.split(".")[0] == package]:
        patch.delitem(sys.modules, name)


def broken_cupy(patch, gpus, source):
    write("broken/cupy.py", source)
    patch.syspath_prepend("broken")
    patch.delitem(sys.modules, "cupy")


ADVICE = "raise ImportError('\\n====\\nA page of advice') from OSError('libcudart.so.13 is absent')"
FAILURES = {
    "CuPy is not installed": lambda patch, gpus: uninstall(patch, "cupy"),
    "nvmath-python is not installed": lambda patch, gpus: uninstall(patch, "nvmath"),
    "CuPy fails to load: libcudart.so.13 is absent": lambda *args: broken_cupy(*args, ADVICE),
    "CuPy fails to load: No module named 'lost'": lambda *args: broken_cupy(*args, "import lost"),
    "CuPy fails to load: wrong NumPy": lambda *args: broken_cupy(
        *args, "raise ValueError('wrong NumPy')"
    ),
    "CuPy is 14.0.1, and 14.1 or later is needed": lambda patch, gpus: patch.setattr(
        strict_device.xp, "__version__", "14.0.1"
    ),
    "compute capability 7.0; install the cuda12 extra": lambda patch, gpus: gpus[0].update(sm="70"),
    "invalid device ordinal": lambda patch, gpus: gpus.clear(),
    "nvrtc: invalid architecture": lambda patch, gpus: patch.setattr(
        strict_device.xp, "RawModule", raising(CompileException("nvrtc: invalid architecture\nlog"))
    ),
    "libcublas.so.13 is absent": lambda patch, gpus: patch.setattr(
        cublas_on_cpu, "sgemm", raising(ImportError("libcublas.so.13 is absent"))
    ),
}


@pytest.mark.parametrize("cause", FAILURES)
def test_a_failure_to_start_is_one_true_line(cause, run, gpus, monkeypatch):
    FAILURES[cause](monkeypatch, gpus)
    line = f"no usable GPU.*{re.escape(cause)}.*"
    for command in ("device_query", "device_query -gpu 0", "train -solver solver -gpu all"):
        assert re.search(f"error: {line}\n$", run(command, 1))
    with pytest.raises(caffe.CaffeError, match=f"^{line}$"):
        caffe.set_mode_gpu()
    log = run("train -solver wishing")
    assert re.search(f"Use CPU. solver_mode is GPU, but there is {line}", log)
    assert "Optimization Done" in log


def test_cuda_12_takes_an_old_card(run, gpus):
    gpus[0]["sm"] = "61"
    strict_device.xp.cuda.runtime.runtimeGetVersion = lambda: 12090
    assert "Use GPU with device ID 0" in run("train -solver wishing")
