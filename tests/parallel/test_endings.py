"""Failures and signals: whatever happens to one rank, the job ends as a whole."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from time import sleep

import pytest

import pycaffe_lite as caffe
from pycaffe_lite.parallel.starting import start_ranks
from tests.parallel.jobs import HUNG, TRAIN, calling, mpiexec, run, started
from tests.support import data, dense, layer, needs_unix, write, write_digits

pytestmark = needs_unix("to signal other processes")

MISHAP = """
import os, signal
import pycaffe_lite as caffe

class Mishap(caffe.Layer):
    passes = 0
    def reshape(self, bottom, top):
        pass
    def forward(self, bottom, top):
        self.passes += 1
        if caffe.solver_rank() == 1:
            scores, labels = (blob.data for blob in bottom)
            {}
"""
SCORES, DROPOUT = dense("data", "scores", 3), layer("Dropout", "scores", "scores")
NET = (
    data()
    + SCORES
    + layer(
        "Python",
        "scores label",
        "scores label",
        'python_param { module: "mishap" layer: "Mishap" }',
    )
    + layer("SoftmaxWithLoss", "scores label", "loss", "propagate_down: [true, false]")
)
SOLVER = 'net: "net" base_lr: 0.01 lr_policy: "fixed" max_iter: 100000000 snapshot_prefix: "a" '


def prepare(settings="", **statements):
    """`pass_5="…"` is what rank 1 does in its fifth pass."""
    write_digits()
    lines = (f"if self.passes == {key[5:]}: {code}" for key, code in statements.items())
    backward = "    def backward(self, *blobs): pass\n"
    write("mishap.py", MISHAP.format("\n            ".join(lines)) + backward)
    write("net", NET)
    write("solver", SOLVER + settings)


def snapshots():
    return sorted(int(path.stem[7:]) for path in Path().glob("a_iter_*.solverstate"))


@pytest.mark.parametrize(
    ("mishap", "message"),
    [
        ("labels[0] = 3", r"error: rank 1: layer 'loss' .* label"),
        ("scores[0] = float('nan')", "error: rank 1: the loss is nan at iteration 4"),
        ("1 / 0", r"ZeroDivisionError.*\n.*\non rank 1"),
        ("os.kill(os.getpid(), signal.SIGKILL)", r"Killed \(signal 9\)"),
    ],
)
def test_a_rank_that_fails_ends_the_job_and_leaves_its_snapshot_whole(mishap, message, monkeypatch):
    prepare("snapshot: 2", pass_5=mishap)
    status, log = run(mpiexec(2, *TRAIN))
    assert status != 0
    assert len(re.findall(message, log)) == 1, log
    assert log.count("error:") + log.count("Traceback") <= 1
    assert "MPI_Abort" not in log
    assert snapshots() == [2, 4]
    monkeypatch.syspath_prepend(Path.cwd())
    (solver := caffe.get_solver("solver")).restore("a_iter_4.solverstate")
    assert solver.iter == 4


def test_the_last_good_iteration_is_saved_as_an_unbroken_job_saves_it():
    """The other rank has made both its passes by then, and this one has made one."""
    found, mishap = [], "labels[0] = 3"
    for plan in (mishap, "pass"):
        prepare("iter_size: 2 random_seed: 1", pass_8=plan)
        write("net", NET.replace(SCORES, SCORES + layer("BatchNorm", "scores", "scores") + DROPOUT))
        if plan == "pass":
            write("solver", Path("solver").read_text().replace("100000000", "3"))
        status, log = run(mpiexec(2, *TRAIN))
        assert (status != 0, log.count("error:")) == (plan == mishap, plan == mishap), log
        found.append({path.name: path.read_bytes() for path in Path().glob("a_*")})
        assert snapshots() == [3]
        for path in Path().glob("a_*"):
            path.unlink()
        shutil.rmtree("digits")
    assert found[0] == found[1]


def test_a_ranks_error_is_told_though_that_snapshot_fails_too():
    blocking = "os.rmdir('run'); open('run', 'w').close()"
    prepare(pass_3=f"{blocking}; labels[0] = 3")
    write("solver", SOLVER.replace('"a"', '"run/a"'))
    status, log = run(mpiexec(2, *TRAIN))
    assert status == 1
    assert "Iteration 2 could not be saved: cannot write snapshots in run" in log
    assert re.findall("error: rank 1: layer 'loss'|error:", log) == ["error: rank 1: layer 'loss'"]


def test_a_mistake_that_all_ranks_meet_is_told_once():
    write("solver", SOLVER)
    status, log = run(mpiexec(2, *TRAIN, "--minloglevel=1"))
    assert status == 1
    assert re.fullmatch("pycaffe-lite: error: solver: cannot find 'net'.*\n", log)


def test_bad_usage_keeps_its_status():
    assert run(mpiexec(2, *TRAIN, "--no_such_flag"))[0] == 2


def fail_while_rank_0_is_busy():
    from pycaffe_lite.parallel import mpi

    mpi._PATIENCE = 0.1
    if caffe.solver_rank():
        raise ValueError("no use waiting")
    sleep(2 * HUNG)


def test_a_failed_rank_does_not_wait_long_for_a_busy_one():
    status, log = run(mpiexec(2, *calling(fail_while_rank_0_is_busy)))
    assert status != 0
    assert log.count("ValueError: no use waiting") == 1


def step_unequally():
    caffe.get_solver("solver").step(2 + caffe.solver_rank())


def test_ranks_that_fall_out_of_step_are_told_so():
    prepare(pass_9="pass")
    status, log = run(mpiexec(2, *calling(step_unequally)))
    assert status == 1
    assert log.count("SolverError: the ranks are out of step") == 1


def test_ranks_that_are_given_different_settings_are_refused():
    prepare(pass_1="pass")
    write("other", SOLVER.replace("0.01", "0.02") + "random_seed: 1")
    status, log = run([*mpiexec(1, *TRAIN), ":", "-n", "1", *TRAIN, "--solver=other"])
    assert status == 1
    assert log.endswith("error: rank 1: other: its settings differ from rank 0's in base_lr\n")


def resume_from_different_states():
    (solver := caffe.get_solver("solver")).step(2)
    solver.restore(f"a_iter_{1 + caffe.solver_rank()}.solverstate")


def test_ranks_that_read_different_states_are_refused():
    prepare("snapshot: 1", pass_1="pass")
    status, log = run(mpiexec(2, *calling(resume_from_different_states)))
    assert status == 1
    assert log.count(".solverstate: the ranks have read different states") == 1


def test_signals_to_one_rank_steer_them_all():
    kill = "os.kill(os.getpid(), signal.{})".format
    prepare(pass_3=kill("SIGHUP"), pass_6=kill("SIGINT"))
    status, log = run(mpiexec(2, *TRAIN))
    assert status == 0, log
    assert log.count("Optimization stopped early.") == 1
    assert snapshots() == [3, 6]


def steer(process, snapshot, stop):
    """Returns the log."""
    log = ""
    for awaited, number in (("Iteration 0", snapshot), ("Snapshotting solver", stop)):
        while awaited not in log:
            log += (line := process.stdout.readline())
            assert line, log
        process.send_signal(number)
    log += process.stdout.read()
    assert process.wait() == 0, log
    assert log.count("Optimization stopped early.") == 1
    assert len(snapshots()) >= 1 and log.count("Snapshotting solver") >= 2
    return log


def test_signals_to_the_launcher_steer_the_job():
    prepare("display: 1000", pass_1="pass")
    with started(mpiexec(2, *TRAIN)) as process:
        steer(process, signal.SIGUSR1, signal.SIGTERM)


def test_ctrl_c_saves_the_run_though_it_has_ended_tee_and_a_pipes_worth_of_log_has_followed():
    flood = "print('x' * 2**19, flush=True); open('flooded', 'w').close()"
    prepare("display: 1", pass_1=f"exec('while not os.path.exists(\\'go\\'): pass'); {flood}")
    with started(mpiexec(2, *TRAIN)) as process:
        next(line for line in process.stdout if "Learning Rate Policy" in line)
        process.stdout.close()
        Path("go").touch()
        while not Path("flooded").exists() and process.poll() is None:
            sleep(0.01)
        process.send_signal(signal.SIGINT)
        process.wait(HUNG)
    assert len(snapshots()) == 1


CUPY = """
import sys
from pathlib import Path
from types import SimpleNamespace
import pycaffe_lite as caffe
from pycaffe_lite import backends
from pycaffe_lite.backends.reference import Backend
from tests.strict_device import xp

def open_gpu(number):
    Path(f"rank {caffe.solver_rank()} on GPU {number}").touch()
    return Backend(xp)

backends.gpu_backend = open_gpu
cuda = xp.cuda = SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=lambda: 2))
"""


AS_ON_WINDOWS = """
import sys
from pycaffe_lite.cli.main import main
from tests import windows
windows.pretend_signals()
sys.exit(main())
"""


def test_several_gpus_get_a_rank_each_which_even_windows_signals_reach():
    prepare("display: 1000", pass_1="pass")
    write("cupy.py", CUPY)
    with started([sys.executable, "-c", AS_ON_WINDOWS, *TRAIN[3:], "--gpu=all"]) as process:
        log = steer(process, signal.SIGQUIT, signal.SIGINT)
    assert "Training on 2 ranks" in log
    assert sorted(map(str, Path().glob("rank*"))) == ["rank 0 on GPU 0", "rank 1 on GPU 1"]


def test_the_ranks_keep_the_users_module_path(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "mine")
    monkeypatch.setattr(subprocess, "Popen", lambda command, env, **options: env)
    assert start_ranks(2, [], "")["PYTHONPATH"].split(os.pathsep) == [*sys.path, "mine"]


def test_a_rank_without_mpi4py_ends_the_job():
    prepare(pass_1="pass")
    write("lacking/mpi4py.py", "raise ImportError('No module named mpi4py')")
    lacking = ["env", f"PYTHONPATH=lacking{os.pathsep}{os.pathsep.join(sys.path)}", *TRAIN]
    status, log = run([*mpiexec(1, *TRAIN), ":", "-n", "1", *lacking])
    assert status != 0
    assert log.count("need mpi4py to train together") == 1
    assert "Solving" not in log


def test_an_mpi_that_is_not_the_launchers_is_refused():
    prepare(pass_1="pass")
    status, log = run(TRAIN, OMPI_COMM_WORLD_SIZE="2")
    assert status == 1
    assert "(OMPI_COMM_WORLD_SIZE=2), but mpi4py sees 1" in log
