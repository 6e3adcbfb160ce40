"""Recurrent layers, where mathematics is the judge."""

import random

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite import backends
from pycaffe_lite.backends.reference import Backend
from tests.gradient_check import check_gradients
from tests.parity.building import one_layer
from tests.parity.cases.recurrent import STATES, lstm_unit, recurrent
from tests.support import (
    XAVIER,
    assert_close,
    inputs,
    layer,
    make_net,
    make_solver,
    randomize,
    weights_of,
)

each_kind = pytest.mark.parametrize("kind", STATES)


def sized(settings=""):
    return f"recurrent_param {{ num_output: 3 {settings} }}"


@each_kind
@pytest.mark.parametrize("seed", range(8))
def test_gradients(kind, seed):
    """With the state exposed, each pass starts afresh. No gradient crosses either end of it."""
    case = recurrent(random.Random(seed), kind, exposed=True)
    ends = layer("Silence", " ".join(f"{name}_end" for name in STATES[kind]), "", name="ends")
    with backends.using(Backend(np, np.float64)):
        check_gradients(case["net"] + ends, {"cont": 3, "h_start": 2, "c_start": 2})


@pytest.mark.parametrize("seed", range(8))
def test_the_units_gradients(seed):
    """Caffe's are wrong for a `cont` that is neither 0 nor 1."""
    with backends.using(Backend(np, np.float64)):
        check_gradients(lstm_unit(random.Random(seed))["net"], {"cont": 3})


@each_kind
def test_a_sequence_may_come_in_pieces_of_any_length(kind, backend):
    net = make_net(one_layer(kind, sized(), x=(6, 2, 4), cont=(6, 2))["net"])
    randomize(net.params["it"])
    x, cont = np.random.RandomState(1).standard_normal((6, 2, 4)), np.ones((6, 2))
    cont[0] = 0
    whole = net.forward(x=x, cont=cont)["y"].copy()
    for piece in (slice(0, 1), slice(1, 4), slice(4, 6)):
        net.blobs["x"].reshape(*x[piece].shape)
        net.blobs["cont"].reshape(*cont[piece].shape)
        assert_close(net.forward(x=x[piece], cont=cont[piece])["y"], whole[piece], 1e-5)


def endless_solver(kind, streams=2):
    """Its sequences never start anew, so all of the past matters."""
    net = (
        inputs(x=(3, streams, 3), cont=(3, streams))
        + layer(kind, "x cont", "y", sized(XAVIER))
        + layer("EuclideanLoss", "y x", "loss")
    )
    solver = make_solver(net, 'base_lr: 0.1 lr_policy: "fixed" random_seed: 1 snapshot_prefix: "s"')
    randomize([solver.net.blobs["x"]])
    solver.net.blobs["cont"].data[...] = 1
    return solver


@each_kind
def test_a_resumed_run_is_exact(kind, backend):
    unbroken = endless_solver(kind)
    unbroken.step(3)
    unbroken.snapshot()
    unbroken.step(3)
    resumed = endless_solver(kind)
    resumed.restore("s_iter_3.solverstate")
    resumed.step(3)
    np.testing.assert_equal(weights_of(resumed.net), weights_of(unbroken.net))


@pytest.mark.parametrize("streams", [1, 3])
def test_resuming_with_another_batch_size_keeps_the_streams_in_common(streams):
    first = endless_solver("LSTM")
    first.step(1)
    first.snapshot()
    resumed = endless_solver("LSTM", streams)
    resumed.restore("s_iter_1.solverstate")
    before, after = (solver.net.layer_dict["y"].state.data for solver in (first, resumed))
    assert before.all()
    np.testing.assert_array_equal(after[:2], before[:streams])
    assert not after[2:].any()


@pytest.mark.parametrize(
    ("kind", "bottoms", "tops", "settings", "message"),
    [
        ("LSTM", "x cont", "y", "", "needs a num_output"),
        ("RNN", "x v", "y", sized(), r"\(T, N\), not \(4, 2, 5\) and \(3,\)"),
        ("RNN", "v v", "y", sized(), r"\(T, N\), not \(3,\)"),
        ("LSTM", "x cont v", "y", sized(), r"static input must have shape \(2, ...\)"),
        ("LSTM", "x cont", "y", sized("expose_hidden: true"), "4 or 5 bottoms and 3 tops"),
        ("RNN", "x cont", "y h", sized(), "2 or 3 bottoms and 1 top, not 2 and 2"),
        ("RNN", "x cont v", "y h", sized("expose_hidden: true"), r"shape \(1, 2, 3\), not \(3,\)"),
        ("LSTMUnit", "x x cont", "y h", "", r"takes shapes \(1, N, H\)"),
    ],
)
def test_bad_settings_are_named(kind, bottoms, tops, settings, message):
    with pytest.raises(caffe.CaffeError, match=rf"layer 'y' \({kind}\): .*{message}"):
        make_net(inputs(x=(4, 2, 5), cont=(4, 2), v=(3,)) + layer(kind, bottoms, tops, settings))


def test_the_number_of_features_is_fixed():
    net = make_net(one_layer("LSTM", sized(), x=(2, 2, 4), cont=(2, 2))["net"])
    net.blobs["x"].reshape(2, 2, 5)
    with pytest.raises(caffe.CaffeError, match=r"have \[5\] features; the weights take \[4\]"):
        net.forward()
