"""Nets and threads."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from threading import Barrier

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite import backends
from pycaffe_lite.checking.nets import NetCheck
from tests.support import assert_close, dense, inputs, layer, make_net, make_solver, weights_of

NET = "force_backward: true " + inputs(x=(2, 3)) + dense("x", "a", 4) + layer("TanH", "a", "y")
X = np.arange(6).reshape(2, 3) / 6
CALLS = {
    "forward": lambda net: net.forward(x=-X),
    "backward": lambda net: net.backward(y=np.ones((2, 4))),
    "forward_all": lambda net: net.forward_all(x=-X),
    "by position": lambda net: net._forward(0, 1),
    "reshape": lambda net: net.reshape(),
    "clear_param_diffs": lambda net: net.clear_param_diffs(),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_second_thread_is_refused_and_harms_nothing(call):
    net, errors = make_net(NET), []
    expected = net.forward(x=X)["y"].copy()

    def intrude(position):
        if position == 1 and not errors:
            errors.append(None)
            errors[0] = pool.submit(CALLS[call], net).exception()

    net.before_forward(intrude)
    with ThreadPoolExecutor(1) as pool:
        np.testing.assert_array_equal(net.forward(x=X)["y"], expected)
        assert "another thread is running this net" in str(errors[0])
        assert isinstance(errors[0], caffe.CaffeError)
        assert_close(pool.submit(net.forward, x=X).result()["y"], expected, 0)


def test_a_solver_keeps_its_net_between_the_passes():
    net = NET + layer("Reduction", "y", "loss", "loss_weight: 1")
    solver, errors = make_solver(net, 'base_lr: 0.1 lr_policy: "fixed"'), []

    def intrude():
        errors.append(pool.submit(solver.net.forward).exception())

    solver.add_callback(int, intrude)
    with ThreadPoolExecutor(1) as pool:
        solver.step(1)
    assert "another thread is running this net" in str(errors[0])
    assert solver.iter == 1


def test_a_callback_may_run_its_own_net():
    net, seen = make_net(NET), []
    net.after_forward(lambda position: position == 2 and seen.append(net.forward(end="a")))
    net.forward(x=X)
    assert len(seen) == 1


def test_a_copy_of_a_net_is_a_net_of_its_own():
    net = make_net(NET)
    net.forward(x=X), net.backward(y=np.ones((2, 4)))
    (twin := deepcopy(net)).clear_param_diffs()
    assert net.params["a"][0].diff.any()
    assert not twin.params["a"][0].diff.any()


def test_overlapping_exports_leave_the_choice_of_kernels_alone():
    """The first to begin is the first to end."""
    chosen, turn = backends.current(), Barrier(2)

    def second():
        turn.wait()
        with backends.using(backends.cpu_backend("numpy")):
            turn.wait(), turn.wait()

    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(second)
        with backends.using(backends.cpu_backend("numpy")):
            turn.wait(), turn.wait()
        meanwhile = backends.current()
        turn.wait()
        done.result()
    assert meanwhile is backends.current() is chosen


def test_a_check_neither_moves_nor_rewinds_another_threads_random_stream(monkeypatch):
    caffe.set_random_seed(1)
    expected = [weights_of(make_net(NET)) for _ in range(2)]
    caffe.set_random_seed(1)
    found, run = [], NetCheck.run

    def build_meanwhile(*args):
        report = run(*args)
        found.append(pool.submit(lambda: weights_of(make_net(NET))).result())
        return report

    monkeypatch.setattr(NetCheck, "run", build_meanwhile)
    with ThreadPoolExecutor(1) as pool:
        caffe.check("net.prototxt")
    found.append(weights_of(make_net(NET)))
    np.testing.assert_equal(found, expected)
