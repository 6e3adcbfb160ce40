"""Times a full LeNet training iteration in pycaffe-lite, real Caffe and PyTorch, in turn.

Usage: CAFFE_PREFIX=... python benchmarks/lenet.py [--mnist DIR]
It needs Linux, and nothing else running.
"""

import argparse
import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from google.protobuf import text_format

from pycaffe_lite.data import mnist
from pycaffe_lite.schema.text import read_solver

HERE = Path(__file__).resolve().parent
MODELS = HERE.parent / "models" / "lenet"
CORES = len(os.sched_getaffinity(0))
OURS = "pycaffe-lite"


def contestants(iterations):
    """For each name, a command and its extra environment."""
    script, job = HERE / "peers" / "time_caffe.py", ["solver.prototxt", iterations]
    found = {OURS: ([sys.executable, script, "pycaffe_lite", *job], {})}
    for threads in sorted({1, CORES}):
        command = [Path(os.environ["CAFFE_PREFIX"], "bin", "python"), script, "caffe", *job]
        limits = {"OPENBLAS_NUM_THREADS": str(threads), "GLOG_minloglevel": "2"}
        found[f"Caffe, threads: {threads}"] = (command, limits)
    for threads in sorted({1, CORES}):
        command = [sys.executable, HERE / "peers" / "time_torch.py", threads, iterations]
        found[f"PyTorch, threads: {threads}"] = (command, {})
    return found


def measure(command, environment):
    """Milliseconds per iteration, and peak resident megabytes."""
    command, environment = list(map(str, command)), {**os.environ, **environment}
    return tuple(map(float, subprocess.check_output(command, env=environment).split()))


def prepare(mnist_folder):
    """The shipped L2 solver, without its tests."""
    train, _ = mnist.read_folder(mnist_folder)
    mnist.write_database(train, mnist.database_paths("data/mnist")[0])
    solver = read_solver(MODELS / "lenet_solver.prototxt")
    solver.net = str(MODELS / solver.net)
    for field in ("test_iter", "test_interval", "snapshot", "snapshot_prefix"):
        solver.ClearField(field)
    Path("solver.prototxt").write_text(text_format.MessageToString(solver))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mnist", type=Path, default=mnist.SAMPLE, help="a folder of idx files")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--iterations", type=int, default=300)
    args = parser.parse_args()
    commands, mnist_folder = contestants(args.iterations), args.mnist.resolve()
    with TemporaryDirectory() as folder, chdir(folder):
        prepare(mnist_folder)
        rounds = [{n: measure(*job) for n, job in commands.items()} for _ in range(args.rounds)]

    print(f"LeNet, batch 64, {CORES} cores; medians of {args.rounds} rounds")
    print(f"{'':22}{'ms':>8}{'time / ours':>14}{'peak MB':>10}")
    for name in commands:
        time = median(results[name][0] for results in rounds)
        ratio = median(results[name][0] / results[OURS][0] for results in rounds)
        memory = max(results[name][1] for results in rounds)
        print(f"{name:22}{time:8.2f}{ratio:14.2f}{memory:10.0f}")


if __name__ == "__main__":
    main()
