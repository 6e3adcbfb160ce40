"""Checks a GPU and times it, with the most telling checks first. It stops at the first failure.

Usage: python -m tests.on_gpu [--pytorch PYTHON] [--mnist DIR]
It installs nothing and downloads nothing, and needs neither Numba nor OpenCV.
"""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from pycaffe_lite.data import mnist
from tests.support import ROOT

TESTS = (
    "backends/test_cuda.py",
    "parity/test_families.py",
    "backends/test_replay.py",
    "solver/test_proximal.py",
    "solver/test_groups_and_freezing.py",
    "solver/test_targets.py",
    "net/test_net.py",
    "net/test_partial_passes.py",
    *(f"layers/test_{name}.py" for name in ("in_place", "losses", "meaning", "recurrent")),
    "forks/test_layers.py",
)
PYTEST = ("-m", "pytest", "--gpu", "-q", "-x", *(f"tests/{name}" for name in TESTS))
COMMAND = ("-m", "pycaffe_lite")


def python(*arguments, folder=ROOT, **options):
    print("\n$ python", *arguments, flush=True)
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    command, environment = [sys.executable, *arguments], {**os.environ, "PYTHONPATH": path}
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # We need none, and one may stop the run.
    done = subprocess.run(command, cwd=folder, env=environment, text=True, **options)
    if done.returncode:
        sys.exit(done.stderr or done.returncode)
    return done


def train_lenet(digits, solver, least):
    with TemporaryDirectory() as folder:
        python(*COMMAND, "data", "mnist", "--from", digits, folder=folder)
        train = "train", "--solver", ROOT / "models" / "lenet" / solver, "--gpu", "0"
        log = python(*COMMAND, *train, folder=folder, stderr=subprocess.PIPE).stderr
    accuracy = float(re.findall(r"Test net output.* accuracy = ([\d.]+)", log)[-1])
    print(f"LeNet's accuracy is {accuracy:.2%}")
    if accuracy < least:
        sys.exit(f"It should be at least {least:.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--pytorch", type=os.path.abspath, default=sys.executable, help="a Python with PyTorch"
    )
    parser.add_argument(
        "--mnist", type=Path, default=os.environ.get("MNIST_DIR"), help="(default: the sample)"
    )
    args = parser.parse_args()
    python(*COMMAND, "device_query", "--gpu", "0")
    if args.mnist:
        train_lenet(args.mnist.absolute(), "lenet_solver.prototxt", 0.99)
    else:
        train_lenet(mnist.SAMPLE, "lenet_demo_solver.prototxt", 0.95)
    python(*PYTEST)
    python("benchmarks/gpu.py", "--pytorch", args.pytorch)


if __name__ == "__main__":
    main()
