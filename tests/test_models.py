"""The shipped models, each for a few iterations."""

import re

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
from pycaffe_lite.data import mnist
from pycaffe_lite.data.database import write_database
from pycaffe_lite.data.datum import encode_record
from pycaffe_lite.schema.text import read_solver
from tests.support import ROOT

ITERATIONS, LOSS_OF_GUESSING = 40, np.log(10)
CLASSIFIERS = sorted(set((ROOT / "models").iterdir()) - {ROOT / "models/ssd_digits"})
"""The detector has test_tutorial.py."""


def make_databases():
    """Digits stand in for the other data sets."""
    for folder in ("data/mnist", "data/fashion_mnist"):
        assert main(["data", "mnist", "--from", str(mnist.SAMPLE), "--output", folder]) == 0
    for name, digits in zip(("train", "test"), mnist.read_folder(mnist.SAMPLE), strict=True):
        images = np.pad(digits.images[:2000], [(0, 0), (1, 1), (2, 2), (2, 2)])
        records = enumerate(map(encode_record, images, digits.labels.tolist()))
        write_database(f"data/cifar10/cifar10_{name}_lmdb", ((b"%05d" % i, r) for i, r in records))


def train_briefly(path):
    settings = read_solver(path)
    settings.weights[:] = [re.sub(r"iter_\d+", f"iter_{ITERATIONS}", w) for w in settings.weights]
    settings.random_seed, settings.test_iter[0], settings.warmup_iter = 1, 1, 0
    if settings.target_sparsity:  # Squeezed into so few iterations, it would prune all it learns.
        (solver := caffe.Solver(settings, path)).step(ITERATIONS)
        return solver
    settings.max_iter = ITERATIONS
    (solver := caffe.Solver(settings, path)).solve()
    return solver


@pytest.mark.parametrize("folder", CLASSIFIERS, ids=lambda path: path.name)
def test_its_solvers_learn_and_its_deploy_net_takes_their_weights(folder):
    make_databases()
    for path in sorted(folder.glob("*_solver.prototxt")):
        solver = train_briefly(path)
        if path.match("lenet_shrunk/2_*"):
            caffe.shrink(solver.net, "snapshots/lenet_shrunk")
        assert solver.net.forward()["loss"] < 0.9 * LOSS_OF_GUESSING, path
    solver.net.save("trained")
    for deploy in folder.glob("*_deploy.prototxt"):
        assert not caffe.Net(deploy, caffe.TEST).copy_from("trained", complete=True).ignored
