"""A run that fails leaves the snapshot that an unbroken run takes at its last good iteration."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
from pycaffe_lite.core.random import RandomStream
from pycaffe_lite.data.database import write_database
from pycaffe_lite.data.datum import encode_record
from tests.safety.runs import BODY, SOURCES, solver_on, write_data
from tests.support import data, dense, inputs, layer, make_solver, write

PLAN = 'base_lr: 0.1 lr_policy: "fixed" random_seed: 1 snapshot_prefix: "run/a" '


@pytest.fixture(autouse=True)
def on_the_plain_kernels():
    caffe.set_cpu_backend("numpy")


def snapshots():
    return {path.name: path.read_bytes() for path in Path("run").glob("a_*")}


def snapshot_of_unbroken(solver, iterations):
    solver.step(iterations)
    solver.snapshot()
    expected = snapshots()
    shutil.rmtree("run")
    return expected


def fail_at_the_end_of_pass(net, number):
    passes = iter(range(1, 10**6))

    def fail(position):
        if position == len(net.layers) - 1 and next(passes) == number:
            raise OSError("no more data")

    net.after_forward(fail)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("where", ["training", "test"])
def test_the_failed_iteration_leaves_no_trace(source, where):
    """In the second pass of iteration 4, or in the second batch of the test before it."""
    if source == "leveldb":
        pytest.importorskip("plyvel")
    write_data(source)
    settings = "max_iter: 9 iter_size: 2"
    unbroken = solver_on(source, settings=settings)
    if where == "training":
        unbroken.net.after_forward(int)  # A callback keeps layers from running fused.
    expected = snapshot_of_unbroken(unbroken, 4)
    solver = solver_on(source, settings=settings)
    fail_at_the_end_of_pass(*(solver.net, 10) if where == "training" else (solver.test_nets[0], 4))
    with pytest.raises(OSError, match=r"no more data\n.*iteration 4 is in run.a_iter_4"):
        solver.solve()
    assert snapshots() == expected


def write_records(bad=None):
    shutil.rmtree("digits", ignore_errors=True)
    images = np.random.RandomState(0).randint(0, 256, (60, 2, 7, 6)).astype(np.uint8)
    records = [encode_record(image, i % 3) for i, image in enumerate(images)]
    if bad:
        records[29] = b"\xff\xff\xff" if bad == "record" else encode_record(images[29], 99)
    write_database("digits", ((b"%08d" % i, record) for i, record in enumerate(records)))


@pytest.mark.parametrize("bad", ["record", "label"])
def test_once_the_record_is_mended_the_run_ends_as_an_unbroken_one(bad, capsys):
    write_records()
    make_solver(SOURCES["lmdb"] + BODY, PLAN + "max_iter: 6 iter_size: 2").solve()
    expected, train = snapshots(), ["train", "--backend=numpy", "--solver=solver.prototxt"]
    shutil.rmtree("run")
    write_records(bad)
    assert main(train) == 1
    *_, saved, error = capsys.readouterr().err.splitlines()
    assert saved.endswith("a_iter_3.solverstate") and "error: layer" in error
    write_records()
    assert main([*train, "--snapshot=run/a_iter_3.solverstate"]) == 0
    assert snapshots().items() > expected.items()


FEED = """
import pycaffe_lite as caffe

class Feed(caffe.Layer):
    last = None
    def setup(self, bottom, top):
        self.blobs.add_blob(1)
    def reshape(self, bottom, top):
        top[0].reshape(2, 2, 3)
    def forward(self, bottom, top):
        self.blobs[0].data[...] += 1
        top[0].data.flat = range(12)
        if self.blobs[0].data[0] == self.last:
            {}
    def backward(self, *blobs):
        pass
"""
ONES = "dummy_data_param { shape { dim: [2, 2] } data_filler { value: 1 } }"
REMEMBERING = (
    layer("DummyData", "", "cont", ONES)
    + layer("RNN", "x cont", "h", 'recurrent_param { num_output: 3 weight_filler {type:"xavier"} }')
    + layer("BN", "h", "y", "bn_param { frozen: false slope_filler { value: 1 } }")
    + layer("EuclideanLoss", "y x", "loss")
)


def test_a_python_data_layer_recurrent_state_and_a_forks_statistics(backend, monkeypatch):
    write("failing_feed.py", FEED.format("raise SystemExit('bad file')"))
    monkeypatch.syspath_prepend(Path.cwd())
    feed = 'python_param { module: "failing_feed" layer: "Feed" } param { lr_mult: 0 }'
    net, settings = layer("Python", "", "x", feed) + REMEMBERING, PLAN + "iter_size: 2"
    expected = snapshot_of_unbroken(make_solver(net, settings), 2)
    solver = make_solver(net, settings)
    solver.net.layers[0].last = 6
    with pytest.raises(SystemExit, match="bad file"):
        solver.step(5)
    assert snapshots() == expected


def test_a_batch_that_is_not_finite_is_bad_data_but_weights_that_explode_are_not_saved():
    net = inputs(x=(2, 3), t=(2, 1)) + layer("BatchNorm", "x", "n") + dense("n", "y", 1)
    net += layer("EuclideanLoss", "y t", "loss")
    expected = snapshot_of_unbroken(make_solver(net, PLAN), 2)
    (solver := make_solver(net, PLAN)).step(2)
    solver.net.blobs["x"].data[0, 0] = np.nan
    with pytest.raises(caffe.CaffeError, match=r"the batch of layer 'input' .* not all finite"):
        solver.step(1)
    assert snapshots() == expected
    with pytest.raises(caffe.CaffeError, match="try a lower base_lr"):
        make_solver(net, PLAN.replace("0.1", "1e10")).step(99)
    assert snapshots() == expected


def test_a_run_that_wants_no_snapshots_gets_none():
    write_records("record")
    with pytest.raises(caffe.CaffeError):
        make_solver(data() + BODY, PLAN + "max_iter: 99 snapshot_after_train: false").solve()
    assert not Path("run").exists()


def test_the_first_error_is_raised_though_the_snapshot_fails_too():
    write_records("label")
    solver = make_solver(data() + BODY, PLAN)
    write("run", "not a folder")
    solver.listeners.append((heard := []).append)
    with pytest.raises(caffe.CaffeError, match="label 99"):
        solver.step(99)
    assert "cannot write snapshots in run" in heard[-1].message


def test_a_stream_goes_back_to_a_mark_whatever_was_drawn():
    stream = RandomStream(1)
    for draw in (stream.word, lambda: stream.gaussian(3, 0, 1), lambda: stream.words(2**20 + 1)):
        stream.mark()
        draw()
        mark, expected = stream.mark(), stream.words(5)
        draw()
        stream.rewind(mark)
        assert (stream.words(5) == expected).all()
