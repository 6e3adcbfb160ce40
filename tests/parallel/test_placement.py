"""Whether a process is one of several, and which cores and GPU are its own."""

import sys
from argparse import Namespace
from types import SimpleNamespace

import pytest

from pycaffe_lite.backends import threads
from pycaffe_lite.cli import options
from pycaffe_lite.core.ranks import working_with
from pycaffe_lite.errors import DeviceError
from pycaffe_lite.parallel.launchers import find_launch
from tests.parallel.jobs import TRAIN, mpiexec, run
from tests.support import data, write, write_digits


@pytest.mark.parametrize(
    ("variables", "least_count"),
    [
        ("PMI_SIZE=4 PMI_RANK=0", 4),
        ("OMPI_COMM_WORLD_SIZE=2 PMIX_RANK=0", 2),
        ("SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=8", 8),
        ("SLURM_STEP_NUM_TASKS=1 PMI_SIZE=4", 4),
        ("PMIX_RANK=2", 3),
        ("SLURM_STEP_NUM_TASKS=2 PMI_SIZE=1", None),
        ("SLURM_NTASKS=8", None),
        ("PMI_SIZE=1 PMI_RANK=0", None),
        ("PMI_SIZE=", None),
        ("PYCAFFE_LITE_RANKS=1 PMI_SIZE=4", None),
    ],
)
def test_launchers_are_recognised(variables, least_count):
    launch = find_launch(dict(pair.split("=") for pair in variables.split()))
    assert (launch and launch.least_count) == least_count


def test_a_plain_run_does_not_import_mpi4py():
    write_digits()
    write("net", data())
    write("solver", 'net: "net" lr_policy: "fixed" max_iter: 1')
    write("mpi4py.py", "raise SystemExit('imported')")
    assert run(TRAIN)[0] == 0
    assert run(TRAIN, PMI_SIZE="2") == (1, "imported\n")


@pytest.mark.parametrize(
    ("core_sets", "quotas", "expected"),
    [
        ([range(8)] * 2, [], 4),
        ([range(8)] * 3, [], 2),
        ([range(6)] * 3, [], 2),
        ([range(2)] * 3, [], 1),
        ([range(4), range(4, 8)], [], 4),
        ([range(4), range(4), range(4, 8), range(4, 8)], [], 2),
        ([range(64)] * 2, [6], 3),
    ],
)
def test_ranks_divide_the_cores_that_they_have_in_common(core_sets, quotas, expected, monkeypatch):
    usual = threads.get_num_threads()
    monkeypatch.setattr(threads, "usable_core_set", lambda: set(core_sets[0]))
    monkeypatch.setattr(threads, "cpu_quotas", lambda: quotas)
    with threads.sharing_cores(list(map(set, core_sets))):
        assert threads.get_num_threads() == expected
        with monkeypatch.context() as patch:
            patch.setattr(threads, "_chosen", 5)
            assert threads.get_num_threads() == 5
    assert threads.get_num_threads() == usual


SCRIPT = """
import caffe, threadpoolctl
blas = max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())
place = f"{caffe.solver_rank()} of {caffe.solver_count()}"
print(f"{place}: {caffe.get_num_threads()}, {blas}\\n", end="")
"""


def test_a_scripts_two_ranks_take_half_of_this_machine_each():
    command = [sys.executable, "-m", "pycaffe_lite", "run", write("script.py", SCRIPT)]
    status, output = run(mpiexec(2, *command), OPENBLAS_NUM_THREADS=str(threads.own_cores()))
    half = max(1, threads.own_cores() // 2)
    assert status == 0, output
    assert sorted(output.splitlines()) == [f"{rank} of 2: {half}, {half}" for rank in range(2)]


def gpu_of(local_rank, local_count, flag=None, wished=()):
    """Of a rank on the second of two machines."""
    place = {"local_rank": local_rank, "local_count": local_count}
    with working_with(
        SimpleNamespace(rank=local_count + local_rank, count=2 * local_count, **place)
    ):
        options.select_device(Namespace(gpu=flag, backend="cpu", threads=None), wished)


def test_each_machines_ranks_take_its_gpus_in_order(monkeypatch):
    runtime, opened = SimpleNamespace(getDeviceCount=lambda: 4), []
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=SimpleNamespace(runtime=runtime)))
    monkeypatch.setattr(options, "open_gpu", opened.append)
    gpu_of(2, 4, "all")
    gpu_of(1, 2, "3,1")
    gpu_of(3, 4, "0")
    gpu_of(1, 2, wished=[2])
    gpu_of(1, 2, wished=[3, 0])
    assert opened == [2, 1, 0, 3, 0]
    with pytest.raises(DeviceError, match="each machine needs 4 ranks, but this one has 2"):
        gpu_of(0, 2, "all")
