"""Runs contestants in turn, each in a process of its own."""

import json
import os
import subprocess
import sys
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from pycaffe_lite.data import mnist

PEERS = Path(__file__).resolve().parent / "peers"
CORES = sorted(os.sched_getaffinity(0))
THREADS = len(CORES)


@dataclass
class Contestant:
    command: list
    threads: int

    def measure(self, seconds):
        limits = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), str(self.threads))
        output = subprocess.check_output(
            [*map(str, self.command), str(seconds)],
            env={**os.environ, **limits, "GLOG_minloglevel": "2"},
            preexec_fn=lambda: os.sched_setaffinity(0, CORES[: self.threads]),
        )
        return json.loads(output)


def ours(path, threads=THREADS, weights=()):
    command = [sys.executable, PEERS / "time_caffe.py", "pycaffe_lite", path, *weights]
    return Contestant(command, threads)


def real_caffe(path, threads):
    python = Path(os.environ["CAFFE_PREFIX"], "bin", "python")
    return Contestant([python, PEERS / "time_caffe.py", "caffe", path], threads)


def pytorch(path, threads):
    python = os.environ.get("PYTORCH_PYTHON", sys.executable)
    return Contestant([python, PEERS / "time_torch.py", path], threads)


def runtime(name, files, threads):
    """ONNX Runtime, or OpenCV 4 in the Python that OPENCV4_PYTHON names."""
    python = os.environ["OPENCV4_PYTHON"] if name == "opencv" else sys.executable
    return Contestant([python, PEERS / "time_runtime.py", name, *files], threads)


class Contest:
    def __init__(self, contestants, rounds, seconds):
        self.rounds = [
            {name: each.measure(seconds) for name, each in contestants.items()}
            for _ in range(rounds)
        ]

    def figure(self, name, kind="ms"):
        return median(results[name][kind] for results in self.rounds)

    def best(self, name):
        return min(results[name]["ms"] for results in self.rounds)

    def ratio(self, name, base):
        """Of times within a round, so that a drift in the machine's speed cancels."""
        return median(results[name]["ms"] / results[base]["ms"] for results in self.rounds)


@contextmanager
def scratch_folder_with_mnist():
    with TemporaryDirectory() as folder, chdir(folder):
        sets = mnist.read_folder(mnist.SAMPLE)
        for digits, path in zip(sets, mnist.database_paths("data/mnist"), strict=True):
            mnist.write_database(digits, path)
        yield
