"""What a script changes on one rank, once training has begun."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite import backends
from pycaffe_lite.backends.reference import Backend
from tests import strict_device
from tests.parallel.jobs import on_ranks
from tests.parallel.test_training import SMOOTH, smooth_solver
from tests.support import weights_of, write, write_digits


def halve(array):
    array *= 0.5


def through_a_kept_array(solver, acts):
    kept = solver.net.params["b"][0].data
    solver.step(1)
    acts and halve(kept)


def in_a_callback(solver, acts):
    blob = solver.net.params["b"][0]
    acts and solver.add_callback(lambda: halve(blob.data), lambda: halve(blob.diff))


def on_a_device(solver, acts):
    with backends.using(Backend(strict_device.xp)):
        solver.step(1)
        acts and halve(solver.net.params["b"][0].data)
        solver.step(1)
        with strict_device.watching() as traffic:
            solver.step(1)
    # The loss, and the gradients of "w" and of three biases.
    assert sorted(traffic.downloads) == [1, 5, 5, 5, 25]


EDITS = {
    "weights": lambda solver, acts: acts and halve(solver.net.params["c"][0].data),
    "frozen": lambda solver, acts: acts and halve(solver.net.params["a"][0].data),
    "loaded": lambda solver, acts: acts and solver.net.copy_from("start"),
    "pruned": lambda solver, acts: acts and solver.net.params["b"][0].data[0].fill(0),
    "kept": through_a_kept_array,
    "callback": in_a_callback,
    "device": on_a_device,
}


def edit_in_every_way():
    rank, found = caffe.solver_rank(), {}
    for name, edit in EDITS.items():
        for editors in ((0,), (1,), (0, 1)):
            (solver := smooth_solver(freeze_zeros=name == "pruned")).step(2)
            edit(solver, rank in editors)
            solver.step(2)
            found[name, editors] = weights_of(solver.net)

    (solver := smooth_solver(snapshot_after_train=False)).step(1)
    solver.net.params["b"][1].data[...] = rank
    for _ in range(2):
        with pytest.raises(caffe.CaffeError, match=r"'b' .* changed its weights in different ways"):
            solver.step(1)
    solver.net.params["b"][1].data[...] = 0
    solver.param.base_lr *= 1 + rank
    with pytest.raises(caffe.CaffeError, match=r"settings differ .* in base_lr"):
        solver.step(1)
    return found


def test_an_edit_on_one_rank_is_as_if_all_had_made_it_and_unlike_edits_are_refused():
    write_digits()
    write("smooth", SMOOTH)
    smooth_solver().net.save("start")
    first, second = on_ranks(2, edit_in_every_way)
    np.testing.assert_equal(first, second)
    for name, editors in first:
        np.testing.assert_equal(first[name, editors], first[name, (0, 1)], name)
