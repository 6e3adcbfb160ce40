"""A recorded pass gives what launching its kernels one by one gives, whatever happens between."""

import gc
import weakref
from contextlib import chdir
from copy import copy
from itertools import repeat
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite import backends
from tests.forks.cases import CASES
from tests.parity.families import FAMILIES
from tests.parity.probes import draw
from tests.support import (
    assert_close,
    conv,
    data,
    dense,
    inputs,
    layer,
    make_net,
    make_solver,
    weights_of,
    write_digits,
)

PASSES = 6
"""Enough to rehearse, to record and then to replay."""


@pytest.fixture
def recordings(device):
    """Each recording that the backend was asked for. None of them may have been declined."""
    made, record = [], device.record
    device.record = lambda work: made.append(record(work)) or made[-1]
    yield made
    assert all(made)


@pytest.fixture
def assert_same_unrecorded(device, recordings):
    unrecorded = copy(device)
    unrecorded.record = lambda work: None

    def check(script):
        caffe.set_random_seed(0)
        found = script()
        caffe.set_random_seed(0)
        with backends.using(unrecorded):
            np.testing.assert_equal(found, script())

    return check


def contents(net):
    """Without marking any as changed on the host."""
    blobs = [*net.blobs.values(), *(blob for own in net.params.values() for blob in own)]
    return [part.read_on_host().copy() for blob in blobs for part in (blob.values, blob.grads)]


def passes(net, fill):
    random = np.random.RandomState(0)
    for _ in range(PASSES):
        fill(random)
        loss = net.run_forward()
        for name in net.outputs:
            net.blobs[name].diff[...] = random.standard_normal(net.blobs[name].shape)
        net.run_backward()
        yield loss, contents(net)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_caffes_layers(family, assert_same_unrecorded):
    def script():
        with chdir(mkdtemp(dir=Path.cwd())):
            family.prepare()
            net = make_net(case["net"], case.get("phase", 0), stages=case.get("stages"))
            return list(passes(net, lambda random: fill(net, random)))

    def fill(net, random):
        for name in net.inputs:
            recipe = case.get("values", {}).get(name, "normal")
            net.blobs[name].data[...] = draw(random, recipe, net.blobs[name].shape)

    for case in family.cases(1 if "each" in family.name else 3):
        if "solver" not in case:
            assert_same_unrecorded(script)


def test_the_forks_layers(assert_same_unrecorded, recordings):
    def script():
        net = case.net()
        first = net.blobs[net.inputs[0]]
        return list(passes(net, lambda r: np.add(first.data, r.rand(*first.shape), out=first.data)))

    for case in CASES:  # noqa: B007
        assert_same_unrecorded(script)
    assert len(recordings) > len(CASES)


BODY = (
    conv("data", "a", 4)
    + layer("BatchNorm", "a", "a")
    + layer("Scale", "a", "a", "scale_param { bias_term: true }")
    + layer("ReLU", "a", "a")
    + layer("PReLU", "a", "a")
    + layer("Pooling", "a", "b", "pooling_param { global_pooling: true }")
    + layer("Dropout", "b", "b")
    + dense("b", "c", 3)
    + layer("Accuracy", "c label", "accuracy")
    + layer("SoftmaxWithLoss", "c label", "loss")
)
NET = inputs(data=(4, 2, 7, 6), label=(4,)) + BODY


@pytest.mark.parametrize("settings", ["momentum: 0.9", 'type: "Adam" iter_size: 2'])
def test_training(settings, assert_same_unrecorded, recordings):
    def script():
        solver = make_solver(data() + BODY, f'base_lr: 0.1 lr_policy: "exp" gamma: 0.9 {settings}')
        solver.step(2 * PASSES)
        return weights_of(solver.net)

    write_digits()
    assert_same_unrecorded(script)
    assert recordings


def test_a_steady_pass_launches_no_kernel_from_python(device, recordings):
    net = make_net(NET, caffe.TEST)
    for _ in range(PASSES):
        net.forward(), net.backward()
    device.launch = device.gemm = None
    net.forward(), net.backward()
    assert recordings


def resize(net, batch):
    net.blobs["data"].reshape(batch, 2, 7, 6)
    net.blobs["label"].reshape(batch)


def there_and_back(net):
    for batch in (9, 4):
        resize(net, batch)
        net.reshape()


def on_the_cpu(net):
    with backends.using(backends.cpu_backend("numpy")):
        net.forward(), net.backward()


EVENTS = {
    "a weight is written": lambda net: net.params["a"][0].data.__imul__(2),
    "the loss weight is written": lambda net: net.blobs["loss"].diff.fill(3),
    "the batch shrinks": lambda net: resize(net, 2),
    "the batch grows": lambda net: resize(net, 9),
    "the batch grows and shrinks again": there_and_back,
    "weights are shared": lambda net: net.share_with(make_net(NET)),
    "a part runs": lambda net: net.forward(start="batchnorm", end="b"),
    "it runs on the CPU": on_the_cpu,
    "gradients are cleared": lambda net: [net.clear_param_diffs() for _ in repeat(0, PASSES)],
}


@pytest.mark.parametrize("event", EVENTS)
def test_a_recording_never_goes_stale(event, assert_same_unrecorded, recordings):
    def script():
        def fill(random):
            net.blobs["data"].data[...] = random.standard_normal(net.blobs["data"].shape)
            net.blobs["label"].data[...] = random.randint(0, 3, net.blobs["label"].shape)

        net, seen = make_net(NET), []
        for _ in range(3):
            seen += passes(net, fill)
            EVENTS[event](net)
        return seen

    assert_same_unrecorded(script)
    assert recordings


def test_labels_are_still_checked(recordings):
    net = make_net(NET)
    for _ in range(PASSES):
        net.forward(), net.backward()
    net.blobs["label"].data[0] = 3
    with pytest.raises(caffe.CaffeError, match=r"'loss'.*label 3 is out of range"):
        net.backward()
    with pytest.raises(caffe.CaffeError, match=r"'accuracy'.*label 3 is out of range"):
        net.forward()
    assert recordings


def test_a_net_whose_size_keeps_changing_is_not_recorded(recordings):
    net = make_net(NET)
    for batch in range(1, 2 * PASSES):
        resize(net, batch)
        net.forward()
    assert not recordings


def test_work_that_cannot_be_recorded_still_runs(device):
    net = make_net(inputs(x=(3, 4)) + layer("TanH", "x", "y"))
    net.layers[1].apply = lambda x, y: device.xp.multiply(
        x, float(device.xp.arange(3).sum()), out=y
    )
    for value in range(PASSES):
        assert_close(net.forward(x=np.full((3, 4), value))["y"], np.full((3, 4), 3 * value), 0)


def test_a_deleted_net_frees_its_blobs_at_once(device):
    net = make_net(NET)
    for _ in range(PASSES):
        net.forward()
    blob = weakref.ref(net.blobs["a"])
    gc.disable()
    try:
        del net
        assert blob() is None
    finally:
        gc.enable()
