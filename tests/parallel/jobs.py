"""Running functions and commands on several ranks of this machine."""

import os
import pickle
import subprocess
import sys
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import pycaffe_lite as caffe
from pycaffe_lite.parallel.starting import find_mpiexec
from tests.support import ROOT

TRAIN = [sys.executable, "-m", "pycaffe_lite", "train", "--backend=numpy", "--solver=solver"]
HUNG = 120
"""Seconds after which a job counts as hung."""


def mpiexec(count, *command):
    return [find_mpiexec(), "-n", str(count), *command]


@contextmanager
def started(command, **variables):
    """Modules in the working folder can be imported. Its `stdout` has all that it prints."""
    path = os.pathsep.join(filter(None, [str(Path.cwd()), str(ROOT), os.getenv("PYTHONPATH")]))
    limits = {"OPENBLAS_NUM_THREADS": "1", "MPIEXEC_TIMEOUT": str(HUNG)}
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, "PYTHONPATH": path, **limits, **variables},
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def run(command, **variables):
    """Its exit status, and all that it printed."""
    with started(command, **variables) as process:
        output = process.stdout.read()
        assert "TIMED OUT" not in output.upper()
        return process.wait(), output


def calling(function):
    """The command that calls a test module's function in a `data_parallel` block."""
    module = f"tests.parallel.{Path(function.__code__.co_filename).stem}"
    return [sys.executable, "-m", "tests.parallel.jobs", module, function.__name__]


def on_ranks(count, function):
    """What it returns on each."""
    status, output = run(mpiexec(count, *calling(function)))
    assert status == 0, output
    return [pickle.loads(Path(f"result{rank}").read_bytes()) for rank in range(count)]


if __name__ == "__main__":
    function = getattr(import_module(sys.argv[1]), sys.argv[2])
    caffe.set_cpu_backend("numpy")  # It starts sooner.
    with caffe.data_parallel():
        Path(f"result{caffe.solver_rank()}").write_bytes(pickle.dumps(function()))
