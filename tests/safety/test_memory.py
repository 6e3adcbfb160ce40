"""A net that cannot fit is refused before its blobs take memory, and one that can is not."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite import backends, limits
from pycaffe_lite.core import fillers
from pycaffe_lite.net.timing import time_layers
from pycaffe_lite.schema import messages as pb
from tests.support import dense, inputs, layer, make_net, make_solver, write

MIB = 2**20
SOLVER = 'base_lr: 0.1 lr_policy: "fixed" '


@pytest.fixture
def system(monkeypatch):
    """A Linux with 100 MiB, of which this process has taken none."""
    monkeypatch.setattr(limits, "_PROC", Path("proc"))
    monkeypatch.setattr(limits, "_CGROUPS", Path("cgroup"))
    write("proc/meminfo", "MemTotal:  102400 kB\nMemFree:  5 kB\nSwapTotal:  0 kB\n")


@pytest.fixture
def takes_little():
    backends.current()  # Loads Numba.
    tracemalloc.start()
    yield
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * MIB


def chain(count, mib):
    """An input and `count` more blobs of that size."""
    text = inputs(x0=(mib, MIB // 4))
    return text + "".join(layer("AbsVal", f"x{i}", f"x{i + 1}") for i in range(count))


@pytest.mark.parametrize(
    ("files", "left", "name"),
    [
        ({}, 90, "physical memory"),
        ({"proc/meminfo": "MemTotal: 102400 kB\nSwapTotal: 10240 kB\n"}, 100, "and swap"),
        (
            {"proc/self/cgroup": "0::/a/b\n", "cgroup/a/b/memory.max": "max\n"}
            | {"cgroup/a/memory.max": f"{50 * MIB}\n"},
            40,
            "cgroup",
        ),
        (
            {"proc/self/cgroup": "5:cpu:/\n4:memory:/unmounted\n"}
            | {"cgroup/memory/memory.limit_in_bytes": f"{60 * MIB}\n"},
            50,
            "cgroup",
        ),
        ({"proc/self/limits": f"Max address space  {70 * MIB}  unlimited  bytes\n"}, 40, "ulimit"),
        ({"proc/self/limits": "Max address space  unlimited  unlimited  bytes\n"}, 90, "physical"),
    ],
)
def test_the_tightest_limit_counts(files, left, name, system):
    write("proc/self/status", "VmSize:\t   30720 kB\nRssAnon:\t   10240 kB\n")
    for path, text in files.items():
        write(path, text)
    limits.require_memory(left * MIB, "it", caffe.CaffeError)
    with pytest.raises(caffe.CaffeError, match=f"but {left} MiB is left of .*{name}"):
        limits.require_memory(left * MIB + 1, "it", caffe.CaffeError)


def test_weights_that_fit_one_by_one_but_not_together(system, takes_little):
    text = inputs(x=(1, 1024)) + "".join(dense("x", f"y{i}", 256 * (30 + i)) for i in range(4))
    with pytest.raises(
        caffe.CaffeError,
        match=r"^net.prototxt: holding the weights, with 33 MiB for layer 'y3' \(InnerProduct\), "
        "needs 126 MiB of memory, but 100 MiB is left of the 100 MiB of physical memory",
    ):
        make_net(text)


def test_a_pass_that_is_too_large(system, takes_little):
    net = make_net(chain(10, mib=10))
    with pytest.raises(caffe.CaffeError, match=r"a forward pass, .* needs 110 MiB"):
        net.forward()


def test_dummy_data_that_is_too_large(system, takes_little):
    net = make_net(layer("DummyData", "", "a b", "dummy_data_param { shape { dim: 20000000 } }"))
    with pytest.raises(caffe.CaffeError, match=r"a forward pass, .* needs 153 MiB"):
        net.forward()


def test_a_large_net_runs_once_its_input_is_smaller(system):
    net = make_net(chain(10, mib=20))
    net.blobs["x0"].reshape(1, 3)
    assert net.forward(x0=[[-1, 2, -3]])["x10"].tolist() == [[1, 2, 3]]


def test_shared_memory_is_counted_once(system):
    views = "".join(layer("Flatten", "x0", f"flat{i}") for i in range(20))
    assert len(make_net(chain(0, mib=10) + views).forward()) == 20


def test_gradients_count_only_where_they_are_computed(system, takes_little):
    net = make_net("force_backward: true " + chain(5, mib=10))
    net.require_memory(backward=False)
    with pytest.raises(caffe.CaffeError, match="needs 110 MiB"):
        time_layers(net, 1)


def test_training_counts_the_rules_history_and_the_test_nets(system):
    text = inputs(x=(1, 1024)) + dense("x", "y", 256 * 40, "loss_weight: 1")
    make_solver(text, SOLVER)  # Its weights are taken, and their gradients and history are 80 MiB.
    with pytest.raises(caffe.CaffeError, match=r"^solver.prototxt: training, .* needs 120 MiB"):
        make_solver(text, SOLVER + 'type: "Adam"')
    write("test.prototxt", chain(2, mib=10))
    with pytest.raises(caffe.CaffeError, match="needs 110 MiB"):
        make_solver(text, SOLVER + 'test_net: "test.prototxt" test_iter: 1 test_interval: 1')


def test_a_blob_that_grows_later(system):
    (net := make_net(chain(1, mib=1))).forward()
    net.blobs["x0"].reshape(101, MIB // 4)
    with pytest.raises(caffe.CaffeError, match=r"layer 'x1' .*needs 101 MiB"):
        net.forward()


@pytest.mark.parametrize("kind", ["uniform", "gaussian"])
def test_filling_in_pieces_draws_the_same_numbers(kind, monkeypatch):
    filler = pb.FillerParameter(type=kind, sparse=3 if kind == "gaussian" else -1)
    results = []
    for piece in (1000, 4):
        monkeypatch.setattr(fillers, "_PIECE", piece)
        caffe.set_random_seed(1)
        fillers.fill(blob := caffe.Blob((5, 7)), filler)
        results.append(blob.data)
    np.testing.assert_array_equal(*results)
