"""Rank r of N gets every Nth item of what one process would read."""

from contextlib import chdir

import h5py
import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.data import hdf5
from pycaffe_lite.data.imageset import convert_imageset
from pycaffe_lite.errors import NetError
from pycaffe_lite.solver import events
from tests.data import samples
from tests.parallel.jobs import on_ranks
from tests.support import data, layer, write, write_digits

RANKS, BATCH, STEPS, SAVED = 3, 2, 7, 2
MEMORY = f"memory_data_param {{ batch_size: {BATCH} channels: 1 height: 1 width: 1 }}"
NOISE = 'dummy_data_param { shape { dim: 50 } data_filler { type: "uniform" } }'
ONES = "dummy_data_param { shape { dim: 99 } data_filler { value: 1 } }"
WRITER = layer("HDF5Output", "data label", "", 'hdf5_output_param { file_name: "out.h5" }')
ORDERED = {
    "lmdb": data("digits", BATCH),
    "short_lmdb": data("two_digits", BATCH),
    "leveldb": data("level", BATCH, backend="LEVELDB"),
    "encoded_lmdb": data("encoded", BATCH),
    "encoded_leveldb": data("encoded_level", BATCH, backend="LEVELDB"),
    "hdf5": samples.hdf5_data(batch=BATCH),
    "shuffled_hdf5": samples.hdf5_data("shuffle: true", BATCH),
    "listed": samples.image_data("rand_skip: 6", batch=BATCH),
    "shuffled_list": samples.image_data("shuffle: true rand_skip: 6", batch=BATCH),
    "memory": layer("MemoryData", "", "data label", MEMORY),
}
RANDOM = {
    "crops": data("one_digit", BATCH, "crop_size: 2 mirror: true"),
    "windows": samples.window_data(),
    "noise": layer("DummyData", "", "data", NOISE),
    "dropout": layer("DummyData", "", "ones", ONES) + layer("Dropout", "ones", "data"),
}
OTHERS = {
    "writer": ORDERED["hdf5"] + WRITER,
    "gaps": samples.image_data(batch=BATCH, source="gaps.txt"),
    **{
        name: layer("Python", "", "data", f'python_param {{ module: "own" layer: "{name}" }}')
        for name in ("unsharded", "by_rank")
    },
}
OWN_LAYERS = """
import pycaffe_lite as caffe

class unsharded(caffe.Layer):
    def reshape(self, bottom, top):
        top[0].reshape(1)
    def forward(self, bottom, top):
        top[0].data[...] = 1

class by_rank(unsharded):
    def forward(self, bottom, top):
        top[0].data[...] = caffe.solver_rank()
"""
EPOCHS = {"shuffled_hdf5": 23, "shuffled_list": 7}


def solver_for(name, **settings):
    settings = {"random_seed": 5, "lr_policy": "fixed", "snapshot_prefix": name, **settings}
    solver = caffe.Solver(caffe.proto.caffe_pb2.SolverParameter(net=name, **settings))
    if name == "memory":
        solver.net.set_input_arrays(np.arange(10).reshape(10, 1, 1, 1), np.arange(10))
    return solver


def read_everything():
    """Also checks what is refused: a rank's failed assertion fails the job."""
    hdf5._BLOCK_BYTES = 110  # Two rows.
    found = {name: samples.batches(solver_for(name).net, STEPS) for name in ORDERED | RANDOM}
    for name in EPOCHS:
        np.random.seed()
        caffe.set_random_seed(np.random.randint(2**31))
        found[name, "unseeded"] = samples.batches(solver_for(name, random_seed=-1).net, 9, "label")
    for name in [*ORDERED, "writer"]:
        (solver := solver_for(name)).step(SAVED)
        solver.snapshot()
    tested = solver_for("leveldb", test_iter=[1], test_interval=1)
    found["tests"] = [samples.batches(net, STEPS) for net in tested.test_nets]
    found["no solver"] = samples.batches(caffe.Net("lmdb", caffe.TRAIN), STEPS)
    net = solver_for("gaps").net
    found["gaps"] = None if caffe.solver_rank() else samples.batches(net, STEPS, "label")
    for name in ("unsharded", "by_rank", "lmdb"):
        solver, found[name, "events"] = solver_for(name), []
        solver.listeners.append(found[name, "events"].append)
        solver.step(2)
    with pytest.raises(NetError, match="the ranks have different arrays"):
        own = np.full((2, 1, 1, 1), caffe.solver_rank() == 2)
        solver_for("memory").net.set_input_arrays(own, np.zeros(2))
    return found


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    pytest.importorskip("plyvel")
    with chdir(folder := tmp_path_factory.mktemp("sources")):
        for name, count in (("digits", 23), ("two_digits", 2), ("one_digit", 1)):
            write_digits(name, count)
        write_digits("level", backend="leveldb")
        samples.write_image_list()
        samples.write_tables(sizes=(5, 1, 17))
        samples.write_windows()
        write("own.py", OWN_LAYERS)
        write("gaps.txt", "0.png 0\nmissing.png 1\nmissing.png 2\n")
        for name, backend in (("encoded", "lmdb"), ("encoded_level", "leveldb")):
            convert_imageset("images/", "list.txt", name, backend=backend, encoding="png")
        for name, net in (ORDERED | RANDOM | OTHERS).items():
            write(name, net)
        return folder, on_ranks(RANKS, read_everything)


@pytest.fixture
def found(job, monkeypatch):
    monkeypatch.chdir(job[0])
    return job[1]


def alone(name, count):
    return samples.batches(solver_for(name).net, count)


@pytest.mark.parametrize("name", ORDERED)
def test_ranks_take_turns_at_the_items(name, found):
    expected = alone(name, RANKS * STEPS)
    for rank in range(RANKS):
        np.testing.assert_array_equal(found[rank][name], expected[rank::RANKS])


@pytest.mark.parametrize("name", ORDERED)
def test_one_process_resumes_at_the_item_after_the_ranks_last(name, found):
    expected = alone(name, RANKS * SAVED + STEPS)[RANKS * SAVED * BATCH :]
    (solver := solver_for(name, random_seed=6)).restore(f"{name}_iter_{SAVED}.solverstate")
    np.testing.assert_array_equal(samples.batches(solver.net, STEPS), expected)


@pytest.mark.parametrize(("name", "size"), EPOCHS.items())
def test_ranks_agree_on_a_shuffle_that_has_no_seed(name, size, found):
    labels = np.stack([each[name, "unseeded"] for each in found], axis=1).ravel().tolist()
    # `rand_skip` cuts the first epoch short, by at most 5.
    assert any(
        all(
            sorted(labels[at : at + size]) == list(range(size))
            for at in range(start, len(labels) - size + 1, size)
        )
        for start in range(7)
    )


@pytest.mark.parametrize("name", RANDOM)
def test_each_rank_has_its_own_random_draws_and_rank_0_a_lone_processs(name, found):
    assert len({each[name].tobytes() for each in found}) == RANKS
    np.testing.assert_array_equal(found[0][name], alone(name, STEPS))


def test_only_the_training_net_shares_its_data(found):
    assert [len(each["tests"]) for each in found] == [1, 0, 0]
    np.testing.assert_array_equal(found[0]["tests"][0], alone("leveldb", STEPS))
    np.testing.assert_array_equal(found[2]["no solver"], alone("lmdb", STEPS))


def test_a_rank_does_not_load_the_images_of_others(found):
    assert found[0]["gaps"].tolist() == [0] * STEPS * BATCH


def test_hdf5_output_has_the_rows_of_all_ranks(found):
    with h5py.File("out.h5") as file:
        assert file["label"][...].ravel().tolist() == [0, 3, 1, 4, 2, 5, 6, 9, 7, 10, 8, 11]


@pytest.mark.parametrize(("name", "count"), [("unsharded", 1), ("by_rank", 0), ("lmdb", 0)])
def test_a_python_layer_that_ignores_its_rank_is_noticed(name, count, found):
    assert sum(isinstance(event, events.SameBatch) for event in found[0][name, "events"]) == count
