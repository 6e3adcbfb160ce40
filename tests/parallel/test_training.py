"""What several ranks compute, and how they resume."""

import re
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite import backends
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.data import mnist
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_solver
from pycaffe_lite.solver import events
from tests import strict_device
from tests.data import samples
from tests.parallel.jobs import TRAIN, mpiexec, on_ranks, run
from tests.support import ROOT, assert_close, data, dense, layer, weights_of, write, write_digits

LENET = ROOT / "models" / "lenet"
LENET_STEPS = 20


@pytest.mark.parametrize("name", ["lenet_solver", "lenet_proximal_l1_solver"])
def test_two_ranks_end_where_one_process_does_with_iter_size_2(name):
    digits, _ = mnist.read_folder(mnist.SAMPLE)
    train, test = mnist.database_paths("data/mnist")
    # Two ranks make the even and the odd records into batches. So that the same sums are rounded
    # alike, and no ReLU switches on one side only, the lone process gets those very batches.
    order = np.arange(128 * LENET_STEPS).reshape(-1, 64, 2).swapaxes(1, 2).ravel()
    dealt = mnist.Digits(digits.images[order], digits.labels[order])
    text = re.sub(r"(max|test)_iter: \d+", "", (LENET / f"{name}.prototxt").read_text())
    text += f"max_iter: {LENET_STEPS} test_iter: 1 random_seed: 1 "
    for folder, records, extra in (("ranks", digits, ""), ("alone", dealt, "iter_size: 2")):
        write(f"{folder}/solver", text + extra)
        shutil.copy(LENET / "lenet_train_test.prototxt", folder)
        mnist.write_database(records, Path(folder, train))
        mnist.write_database(dealt, Path(folder, test))
    with chdir("ranks"):
        status, log = run(mpiexec(2, *TRAIN, "--backend=cpu", "--threads=1"))
        assert status == 0, log
        assert log.count("Testing net") == log.count("Optimization Done.") == 1
        (saved,) = Path("snapshots").glob("*.caffemodel")
        found = weights_of(caffe.Net(LENET / "lenet_deploy.prototxt", caffe.TEST, weights=saved))
    with chdir("alone"):
        solver = caffe.get_solver("solver")
        start = weights_of(solver.net)
        caffe.set_num_threads(1)
        try:
            solver.step(LENET_STEPS)
        finally:
            caffe.set_num_threads(None)
    for ours, expected, first in zip(found, weights_of(solver.net), start, strict=True):
        assert np.abs(expected - first).max() > 1e-3
        assert_close(ours, expected, 1e-5)
    assert (found[4] == 0).any() == ("proximal" in name)


SMOOTH = (
    data()
    + dense("data", "a", 5, "param { lr_mult: 0 }")
    + layer("TanH", "a", "a")
    + dense("a", "b", 5, 'param { name: "w" }')
    + dense("b", "c", 5, 'param { name: "w" }')
    + layer("SoftmaxWithLoss", "c label", "loss")
)
RULES = {
    "plain": {},
    "clipped": {"clip_gradients": 0.05},
    "accumulated": {"iter_size": 2, "clip_gradients": 0.05},
    "proximal": {"regularization_type": "L1", "regularization_mode": "PROXIMAL"},
    "adam": {"type": "Adam", "base_lr": 0.001, "delta": 1e-3},
}


def smooth_solver(**settings):
    common = {"base_lr": 0.02, "momentum": 0.9, "weight_decay": 0.01, "lr_policy": "fixed"}
    return caffe.Solver(pb.SolverParameter(net="smooth", random_seed=1, **common | settings))


def outcome(solver):
    losses = []
    solver.listeners.append(lambda event: losses.append(event.loss))
    solver.step(8)
    return [np.array(losses), *weights_of(solver.net)]


def train_by_every_rule():
    found = {name: outcome(smooth_solver(**settings)) for name, settings in RULES.items()}
    with backends.using(Backend(strict_device.xp)):
        found["on a device"] = outcome(smooth_solver(**RULES["clipped"]))
    solver = smooth_solver()
    if caffe.solver_rank():
        solver.net.params["b"][0].data[...] = 7
    found["after surgery"] = outcome(solver)
    solver = smooth_solver()
    for _ in range(8):
        solver.net.clear_param_diffs()
        solver.net.forward()
        solver.net.backward()
        solver.apply_update()
    found["by hand"] = [found["plain"][0], *weights_of(solver.net)]
    return found


def test_ranks_multiply_iter_size_and_clip_their_mean_gradient():
    write_digits()
    write("smooth", SMOOTH)
    first, *others = on_ranks(3, train_by_every_rule)
    np.testing.assert_equal(others, [first, first])
    variants = {"on a device": RULES["clipped"], "after surgery": {}, "by hand": {}}
    for name, settings in (RULES | variants).items():
        # One process clips the sum of its passes, which is three times the ranks' mean.
        tripled = {key: 3 * settings[key] for key in settings.keys() & {"clip_gradients"}}
        solver = smooth_solver(
            **settings | tripled | {"iter_size": 3 * settings.get("iter_size", 1)}
        )
        for found, expected in zip(first[name], outcome(solver), strict=True):
            assert_close(found, expected, 1e-5, name)
    assert np.abs(first["clipped"][-1] - first["plain"][-1]).max() > 1e-2


DRIFT = """
import pycaffe_lite as caffe

class Drift(caffe.Layer):
    def setup(self, bottom, top):
        self.blobs.add_blob(1)
    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)
    def forward(self, bottom, top):
        self.blobs[0].data[...] += 0.01 * (caffe.solver_rank() + 1) / caffe.solver_count()
        top[0].data[...] = bottom[0].data + self.blobs[0].data
    def backward(self, top, propagate_down, bottom):
        bottom[0].diff[...] = top[0].diff
"""
CONT = "dummy_data_param { shape { dim: [2, 2] } data_filler { value: 1 } }"
CELL = 'recurrent_param { num_output: 3 weight_filler { type: "xavier" } }'
FORGETFUL = (
    samples.image_data("shuffle: true", "crop_size: 4 mirror: true scale: 0.01", batch=4)
    + samples.window_data("scale: 0.01").replace('"data"', '"boxes"').replace('"label"', '"kinds"')
    + dense("data", "a", 6)
    + dense("boxes", "b", 6)
    + layer("Eltwise", "a b", "c")
    + layer("BatchNorm", "c", "d")
    + layer("Dropout", "d", "d")
    + layer(
        "Python", "d", "e", 'python_param { module: "drift" layer: "Drift" } param { lr_mult: 0 }'
    )
    + layer("Reshape", "e", "f", "reshape_param { shape { dim: [2, 2, 6] } }")
    + layer("DummyData", "", "cont", CONT)
    + layer("LSTM", "f cont", "g", CELL)
    + layer("Reshape", "g", "h", "reshape_param { shape { dim: [4, 3] } }")
    + dense("h", "scores", 7)
    + layer("SoftmaxWithLoss", "scores label", "loss")
)
RESUMABLE = """net: "net" base_lr: 0.05 momentum: 0.9 lr_policy: "fixed" max_iter: 8 snapshot: 3
    test_iter: 1 test_interval: 2 snapshot_prefix: "run/a" """
FORMATS = {"BINARYPROTO": "", "HDF5": ".h5"}


def write_forgetful_job():
    samples.write_image_list()
    samples.write_windows()
    write("drift.py", DRIFT)
    write("net", FORGETFUL)
    write("solver", RESUMABLE)


def last_snapshot():
    return {path.name: path.read_bytes() for path in Path("run").glob("a_iter_8.*")}


def run_and_resume():
    found = []
    for resume in (False, True):
        for kind, suffix in FORMATS.items():
            settings = read_solver("solver")
            settings.MergeFrom(pb.SolverParameter(snapshot_format=kind))
            caffe.Solver(settings).solve(f"run/a_iter_3.solverstate{suffix}" if resume else None)
        found.append(last_snapshot())
    return found


def test_a_resumed_job_ends_on_the_same_bytes_and_another_number_of_ranks_says_so(monkeypatch):
    write_forgetful_job()
    (unbroken, resumed), _ = on_ranks(2, run_and_resume)
    assert len(unbroken) == 4
    assert resumed == unbroken

    status, log = run(mpiexec(3, *TRAIN, "--snapshot=run/a_iter_3.solverstate"))
    assert status == 0, log
    assert len(re.findall("^W.* saved by 2 ranks and resumes on 3", log, re.MULTILINE)) == 1
    state = pb.SolverState.FromString(last_snapshot()["a_iter_8.solverstate"])
    streams = {each.random_stream.SerializeToString() for each in (state, *state.other_ranks)}
    assert len(streams) == 3

    monkeypatch.syspath_prepend(Path.cwd())
    solver, heard = caffe.get_solver("solver"), []
    solver.listeners.append(heard.append)
    solver.restore("run/a_iter_8.solverstate")
    assert heard == [events.Regrouped(8, before=3, now=1)]


def save_in_both_formats():
    for kind in FORMATS:
        solver = smooth_solver(snapshot_format=kind, snapshot_prefix="a")
        solver.step(2)
        solver.snapshot()


def test_caffe_resumes_from_the_state_of_two_ranks(real_caffe):
    write_digits()
    write("smooth", SMOOTH)
    on_ranks(2, save_in_both_formats)
    write(
        "solver",
        'net: "smooth" lr_policy: "fixed" max_iter: 2 solver_mode: CPU snapshot_prefix: "solver"',
    )
    for suffix in FORMATS.values():
        real_caffe.run(
            "caffe", "train", "-solver=solver", f"-snapshot=a_iter_2.solverstate{suffix}"
        )
        ours, theirs = (
            pb.SolverState.FromString(Path(f"{prefix}_iter_2.solverstate").read_bytes()).history
            for prefix in ("a", "solver")
        )
        assert any(ours[-1].data)
        assert [blob.data for blob in theirs] == [blob.data for blob in ours]


@pytest.mark.parametrize("target", ["target_sparsity: 0.9", "target_multiply_adds: 0.3"])
def test_two_ranks_prune_as_one_process_does_with_iter_size_2(target):
    write_digits(count=24)
    net = data(batch=1) + dense("data", "a", 12) + dense("a", "b", 3)
    write("net", net + layer("SoftmaxWithLoss", "b label", "loss"))
    text = f'net: "net" base_lr: 0.05 lr_policy: "fixed" max_iter: 80 random_seed: 1 {target}'
    write("solver", text)
    status, log = run(mpiexec(2, *TRAIN))
    assert status == 0, log
    found = weights_of(caffe.Net("net", "solver_iter_80.caffemodel", caffe.TEST))
    assert not found[0].all()
    (alone := caffe.get_solver("solver", iter_size=2)).step(80)
    for ours, expected in zip(found, weights_of(alone.net), strict=True):
        assert_close(ours, expected, 1e-5)
        np.testing.assert_equal(ours == 0, expected == 0)


def train_with_noise():
    (solver := smooth_solver(weight_noise=0.2)).step(5)
    return weights_of(solver.net)


def test_each_ranks_own_weight_noise_leaves_the_ranks_alike():
    write_digits()
    write("smooth", SMOOTH)
    np.testing.assert_equal(*on_ranks(2, train_with_noise))
