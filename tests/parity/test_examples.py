"""The solvers of BVLC's MNIST and siamese examples, beside real Caffe."""

import shutil
from pathlib import Path

import pytest

import pycaffe_lite as caffe
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import parse_file, write_prototxt
from tests.parity import lockstep_probes
from tests.parity.bvlc_examples import MNIST, SIAMESE, lay_out, seeded_solver
from tests.support import assert_close

STEPS = 50


def with_its_net_outside(path):
    """Caffe upgrades an old net only if it is in a file of its own."""
    spec = parse_file(path, pb.SolverParameter())
    if not spec.net_param.layers:
        return path
    spec.net = "outside.prototxt"
    write_prototxt(spec.net, spec.net_param)
    spec.ClearField("net_param")
    write_prototxt(copy := f"outside_{path}", spec)
    return copy


def assert_same_losses(path, real_caffe, spoil=lambda solver: None):
    seeded = seeded_solver(path, test_initialization="false")
    for_caffe = with_its_net_outside(seeded)
    folder = "."
    if path.parent == SIAMESE:  # Only one process can open a LevelDB.
        folder = "leader"
        shutil.copytree("examples", "leader/examples")
        shutil.copy(for_caffe, folder)
    with real_caffe.stream(lockstep_probes.__file__, for_caffe, STEPS, cwd=folder) as leader:
        solver, scorer = caffe.get_solver(seeded), caffe.get_solver(seeded).net
        spoil(solver)
        outputs = lockstep_probes.follow(solver, scorer, STEPS, leader)
    for ours, theirs in zip(*outputs, strict=True):
        assert_close(ours, theirs, 1e-4, path.name)


@pytest.mark.parametrize(
    ("example", "pattern"), [(MNIST, "lenet*"), (MNIST, "mnist_auto*"), (SIAMESE, "*")]
)
def test_losses_follow_caffes(example, pattern, zoo, mnist_dir, real_caffe):
    lay_out(example, zoo, mnist_dir, real_caffe)
    if example == MNIST:  # One solver names nets that a notebook generates: LeNet again.
        Path("mnist").mkdir()
        for part in ("train", "test"):
            shutil.copy(MNIST / "lenet_train_test.prototxt", f"mnist/lenet_auto_{part}.prototxt")
    paths = sorted(example.glob(f"{pattern}solver*.prototxt"))
    assert paths
    for path in paths:
        assert_same_losses(path, real_caffe)


def test_a_momentum_that_is_one_percent_off_is_noticed(zoo, mnist_dir, real_caffe):
    def spoil(solver):
        solver.param.momentum *= 1.01

    lay_out(MNIST, zoo, mnist_dir, real_caffe)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        assert_same_losses(MNIST / "lenet_solver.prototxt", real_caffe, spoil)
