"""Changes to a solver's settings, between steps or between a snapshot and resuming."""

from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.solver import events
from tests.parity.cases.solvers import NET
from tests.support import make_solver, weights_of, write_digits

BASIC = 'base_lr: 0.1 lr_policy: "fixed" random_seed: 1 weight_decay: 0.1 '
TESTED = BASIC + "test_iter: 1 test_interval: 2 "


@pytest.fixture(autouse=True)
def digits(in_scratch_folder):
    caffe.set_cpu_backend("numpy")
    write_digits()


def edit(solver, **fields):
    solver.param.MergeFrom(pb.SolverParameter(**fields))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"regularization_type": "l1"}, "regularization_type is 'l1'.*did you mean 'L1'"),
        ({"type": "Adam"}, "type cannot change"),
        ({"solver_type": "ADAM"}, "solver_type cannot change"),
        ({"lr_policy": "steps"}, "lr_policy is 'steps'"),
        ({"lr_policy": "step"}, "lr_policy 'step' needs a stepsize"),
        ({"iter_size": 0}, "iter_size must be at least 1"),
        ({"average_loss": -1}, "average_loss must be at least 1"),
        ({"regularization_mode": "PROXIMAL", "base_lr": -1}, "the proximal mode takes no negative"),
        ({"test_iter": [5]}, "there are 2 test_iter for 1 test nets"),
        ({"net": "other", "random_seed": 2}, "net, random_seed cannot change"),
        ({"weights": ["w"]}, "weights cannot change"),
        ({"train_state": {"level": 1}}, "train_state cannot change"),
    ],
)
def test_a_bad_edit_is_refused_wherever_it_would_count_and_can_be_set_back(fields, message):
    (unedited := make_solver(NET, TESTED)).step(3)
    (solver := make_solver(NET, TESTED)).step(1)
    good = pb.copy_of(solver.param)
    edit(solver, **fields)
    uses = [lambda: solver.step(1), lambda: solver.lr, solver.solve, solver.apply_update]
    for use in (*uses, solver.test_all, solver.snapshot):
        with pytest.raises(caffe.CaffeError, match=f"^solver.param: {message}"):
            use()
    solver.param = good
    solver.step(2)
    np.testing.assert_equal(weights_of(solver.net), weights_of(unedited.net))


@pytest.mark.parametrize("moment", ["start", "gradients", "listener"])
def test_so_is_one_made_while_it_trains(moment):
    solver = make_solver(NET, BASIC)

    def at(now):
        return lambda *event: now == moment and edit(solver, regularization_type="l1")

    solver.add_callback(at("start"), at("gradients"))
    solver.listeners.append(at("listener"))
    with pytest.raises(caffe.CaffeError, match="regularization_type is 'l1'"):
        solver.step(3)
    assert solver.iter == (moment == "listener")


def test_good_edits_give_what_the_same_file_gives():
    text = 'regularization_type: "L1" momentum: 0.5 iter_size: 2 clip_gradients: 0.1 '
    text += 'average_loss: 2 snapshot: 2 snapshot_format: HDF5 snapshot_prefix: "new/b"'
    from_file, edited = make_solver(NET, BASIC + text), make_solver(NET, BASIC)
    edited.param = pb.copy_of(from_file.param)
    losses = []
    for solver in (edited, from_file):
        solver.listeners.append((heard := []).append)
        solver.step(3)
        losses.append([event.loss for event in heard if isinstance(event, events.Stepped)])
        assert Path("new/b_iter_2.solverstate.h5").exists()
    assert losses[0] == losses[1]
    np.testing.assert_equal(weights_of(edited.net), weights_of(from_file.net))


@pytest.mark.parametrize("last", [2, 6])
def test_a_listener_may_move_the_end(last):
    solver = make_solver(NET, BASIC + "max_iter: 4")
    solver.listeners.append(lambda event: event.iteration and edit(solver, max_iter=last))
    solver.solve()
    assert [path.name for path in Path().glob("*.solverstate")] == [
        f"solver_iter_{last}.solverstate"
    ]


def test_debug_info_reaches_the_test_nets():
    solver = make_solver(NET, TESTED)
    solver.test_nets[0].debug_listeners.append((readings := []).append)
    edit(solver, debug_info=True)
    solver.test_all()
    assert readings


@pytest.mark.parametrize(
    ("before", "after", "rates"),
    [
        ('"multistep" stepvalue: [1, 2]', '"multistep" stepvalue: [6, 7]', [8, 8, 4, 2]),
        ('"multistep" stepvalue: 9', '"multistep" stepvalue: [1, 2, 3]', [1, 1, 1, 1]),
        ('"step" stepsize: 1', '"multistep" stepvalue: [2, 5]', [4, 2, 2, 2]),
        ('"fixed"', '"multistep" stepvalue: [3, 3, 3]', [2, 1, 1, 1]),
    ],
)
@pytest.mark.parametrize("resumed", [True, False])
def test_the_rate_is_what_the_present_settings_say(before, after, rates, resumed):
    common = "base_lr: 0.0078125 gamma: 0.5 lr_policy: "
    (solver := make_solver(NET, common + before)).step(4)
    other = make_solver(NET, common + after)
    if resumed:
        other.restore(solver.snapshot()[1])
        solver = other
    else:
        solver.param.CopyFrom(other.param)
    for rate in rates:
        assert solver.lr == rate / 1024
        solver.step(1)
