import shutil
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import read_message, write_message
from pycaffe_lite.solver import events
from tests.parity.cases.solvers import NET, RULES, random_layers_and_tests, settings
from tests.support import make_solver, weights_of, write, write_digits

BASIC = 'base_lr: 0.1 lr_policy: "fixed" random_seed: 1 '
RANDOM_NET = random_layers_and_tests()[0]["net"]


@pytest.fixture(autouse=True)
def digits(in_scratch_folder):
    write_digits()


def heard(solver):
    solver.listeners.append((log := []).append)
    return log


def iterations(log, kind):
    return [event.iteration for event in log if isinstance(event, kind)]


def test_when_things_fall_due():
    solver = make_solver(
        NET, BASIC + "max_iter: 6 display: 3 test_iter: 1 test_interval: 2 snapshot: 4"
    )
    log = heard(solver)
    solver.solve()
    assert iterations(log, events.Displayed) == [0, 3]
    assert iterations(log, events.FinalLoss) == [6]
    assert iterations(log, events.Tested) == [0, 2, 4, 6]
    assert iterations(log, events.Snapshotted) == [4, 6]
    assert Path("solver_iter_6.solverstate").exists()


def test_average_loss_is_a_moving_mean():
    logs = []
    for window in (1, 3):
        logs.append(heard(solver := make_solver(NET, f"{BASIC} average_loss: {window}")))
        solver.step(5)
    single, smoothed = ([event.loss for event in log] for log in logs)
    assert smoothed == pytest.approx([np.mean(single[max(0, i - 2) : i + 1]) for i in range(5)])


def test_inline_nets_and_test_states():
    staged = (
        NET + 'layer { name: "extra" type: "TanH" bottom: "c" top: "t" include { stage: "s" } }'
    )
    text = f"""{BASIC} net_param {{ {staged} }} test_net_param {{ {NET} }} test_iter: [1, 1, 1]
        test_interval: 1 test_state {{ }} test_state {{ stage: "s" }} test_state {{ }}"""
    solver = caffe.get_solver(write("inline.prototxt", text))
    assert [net.outputs for net in solver.test_nets] == [["loss"], ["loss", "t"], ["loss"]]
    solver.step(2)
    assert all(net.phase == caffe.TEST for net in solver.test_nets)
    np.testing.assert_equal(weights_of(solver.test_nets[0]), weights_of(solver.net))


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("mode", ["SUBGRADIENT", "PROXIMAL"])
def test_a_resumed_run_ends_on_the_same_bytes_even_after_a_move(rule, mode):
    text = settings(rule, "L1", "multistep") + f"regularization_mode: {mode} snapshot: 7 "
    text += 'test_iter: 2 test_interval: 3 snapshot_prefix: "run/a"'
    make_solver(RANDOM_NET, text).solve()
    shutil.move("run", "first")
    make_solver(RANDOM_NET, text).solve("first/a_iter_7.solverstate")
    for name in ("a_iter_20.caffemodel", "a_iter_20.solverstate"):
        assert Path("run", name).read_bytes() == Path("first", name).read_bytes()


def test_an_hdf5_snapshot_resumes_exactly_too():
    text = settings("Nesterov", "L1", "multistep") + "regularization_mode: PROXIMAL snapshot: 7 "
    text += 'snapshot_format: HDF5 snapshot_diff: true snapshot_prefix: "run/é"'
    (unbroken := make_solver(RANDOM_NET, text)).solve()
    (resumed := make_solver(RANDOM_NET, text)).solve("run/é_iter_7.solverstate.h5")
    np.testing.assert_equal(weights_of(resumed.net), weights_of(unbroken.net))
    with pytest.raises(caffe.CaffeError, match="holds no Caffe solver state"):
        resumed.restore("run/é_iter_7.caffemodel.h5")


def test_proximal_resumes_from_a_state_without_our_additions():
    text = settings("Nesterov", "L1", "multistep") + "regularization_mode: PROXIMAL"
    (unbroken := make_solver(NET, text)).step(5)
    _, path = unbroken.snapshot()
    (state := read_message(path, pb.SolverState(), "state")).ClearField("unit_velocity")
    write_message(path, state)
    (resumed := make_solver(NET, text)).restore(path)
    for solver in (unbroken, resumed):
        solver.step(5)
    np.testing.assert_equal(weights_of(resumed.net), weights_of(unbroken.net))


def test_states_that_do_not_belong_are_refused():
    (solver := make_solver(NET, BASIC)).step(1)
    weights, state = solver.snapshot()
    with pytest.raises(caffe.CaffeError, match="a state of SGD, but the solver's type is Nesterov"):
        make_solver(NET, BASIC + 'type: "Nesterov"').restore(state)
    with pytest.raises(caffe.CaffeError, match="4 history blobs, but SGD on this net has 8"):
        make_solver(RANDOM_NET, BASIC).restore(state)
    with pytest.raises(caffe.CaffeError, match="not a solverstate"):
        solver.restore(weights)
    weights.unlink()
    with pytest.raises(caffe.CaffeError, match="its weights are missing"):
        solver.restore(state)


def test_a_diverged_run_stops_and_is_not_saved():
    solver = make_solver(NET, BASIC + "max_iter: 5")
    solver.net.params["c"][0].data[0, 0] = np.nan
    with pytest.raises(caffe.CaffeError, match="the loss is nan at iteration 0"):
        solver.solve()
    with pytest.raises(caffe.CaffeError, match=r"layer 'c' .* not finite"):
        solver.snapshot()
    assert not list(Path().glob("*_iter_*"))


def test_an_unusable_snapshot_folder_is_found_before_training():
    write("file", "")
    solver = make_solver(NET, BASIC + 'max_iter: 5 snapshot_prefix: "file/a"')
    with pytest.raises(caffe.CaffeError, match="cannot write snapshots in file"):
        solver.solve()
    assert solver.iter == 0


def test_weights_in_the_solver_file():
    (source := make_solver(NET, BASIC)).step(3)
    source.net.save("w.caffemodel")
    tuned = make_solver(NET, BASIC + 'weights: " w.caffemodel "')
    np.testing.assert_equal(weights_of(tuned.net), weights_of(source.net))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("base_lr: 1", "lr_policy is ''; it must be one of fixed, step"),
        ('lr_policy: "step"', "needs a stepsize"),
        ('lr_policy: "exp" gamma: -1', "gamma must not be negative"),
        (BASIC + 'type: "adam"', "type is 'adam'; it must be one of SGD"),
        (BASIC + 'regularization_type: "L0"', "regularization_type is 'L0'"),
        (BASIC + 'type: "AdaGrad" momentum: 0.9', "takes no momentum"),
        (BASIC + 'type: "Adam" momentum: 1', "below 1"),
        (BASIC + "iter_size: 0", "iter_size must be at least 1"),
        (BASIC + "test_iter: 1", "need a test_interval"),
        (BASIC + 'test_net: "net.prototxt"', "0 test_iter for 1 test nets"),
        (BASIC + 'train_net: "net.prototxt"', "exactly one of"),
        (BASIC + 'test_net: "gone" test_iter: 1 test_interval: 1', "cannot find 'gone'"),
    ],
)
def test_bad_settings(text, message):
    with pytest.raises(caffe.CaffeError, match=f"^solver.prototxt: .*{message}"):
        make_solver(NET, text)


@pytest.mark.parametrize("plan", ["max_iter: 2", "max_iter: 9 snapshot: 2"])
def test_fine_tuning_never_overwrites_the_weights_that_it_starts_from(plan):
    make_solver(NET, BASIC + "max_iter: 2").solve()
    tuning = BASIC + 'weights: "solver_iter_2.caffemodel" '
    with pytest.raises(caffe.CaffeError, match=r"snapshot_prefix: the output .* is also an input"):
        make_solver(NET, tuning + plan).solve()
    make_solver(NET, tuning + plan).solve("solver_iter_2.solverstate")
    make_solver(NET, tuning + "max_iter: 3").solve()
    assert Path("solver_iter_3.caffemodel").exists()


def test_step_tries_the_snapshot_folder_before_it_trains():
    write("file", "")
    solver = make_solver(NET, BASIC + 'snapshot: 5 snapshot_prefix: "file/run"')
    with pytest.raises(caffe.CaffeError, match="cannot write snapshots in file"):
        solver.step(1)
    assert solver.iter == 0


def test_paths_may_be_bytes():
    make_solver(NET, BASIC + "max_iter: 1").solve()
    solver = caffe.get_solver(b"solver.prototxt")
    solver.restore(b"solver_iter_1.solverstate")
    solver.net.save(b"saved")
    loaded = caffe.Net(b"net.prototxt", b"saved", caffe.TRAIN)
    np.testing.assert_equal(weights_of(loaded), weights_of(solver.net))
