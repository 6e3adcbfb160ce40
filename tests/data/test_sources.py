"""What all the data layers promise, and the two that read no file."""

import gc
import os
import threading
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.core.registry import layer_class
from pycaffe_lite.data.imageset import convert_imageset
from pycaffe_lite.schema.text import read_net
from tests.data import samples
from tests.data.samples import batches, hdf5_data, image_data, window_data
from tests.support import data, dense, layer, make_net, make_solver, write, write_digits

RANDOM = "crop_size: 5 mirror: true scale: 0.004"
READERS = {
    "raw": data(transform=RANDOM),
    "leveldb": data("level", transform=RANDOM, backend="LEVELDB"),
    "encoded": data("encoded", 3, RANDOM),
    "images": image_data("shuffle: true rand_skip: 5", RANDOM),
    "windows": window_data("context_pad: 1 scale: 0.004", "crop_size: 8 mirror: true"),
    "hdf5": hdf5_data("shuffle: true"),
}
MEMORY = layer(
    "MemoryData",
    "",
    "data label",
    "memory_data_param { batch_size: 2 channels: 1 height: 1 width: 3 }",
)
ITEMS, LABELS = np.arange(18, dtype=np.float32).reshape(6, 1, 1, 3), np.arange(6)


@pytest.fixture(params=READERS)
def reader(request, monkeypatch):
    monkeypatch.setattr("pycaffe_lite.data.hdf5._BLOCK_BYTES", 200)
    if request.param == "leveldb":
        request.getfixturevalue("leveldb")
        write_digits("level", backend="leveldb")
    write_digits()
    samples.write_image_list()
    convert_imageset("images", "list.txt", "encoded", encoding="")
    samples.write_windows()
    samples.write_tables(compression="gzip")
    return READERS[request.param]


def solver_on(source, seed):
    net = source + dense("data", "y", 1) + layer("EuclideanLoss", "y label", "loss")
    settings = 'base_lr: 0.0001 lr_policy: "fixed" snapshot: 1 snapshot_prefix: "s"'
    return make_solver(net, f"{settings} random_seed: {seed}")


def test_a_resumed_run_ends_on_the_same_bytes(reader):
    unbroken = solver_on(reader, seed=1)
    unbroken.step(9)
    expected = Path("s_iter_9.caffemodel").read_bytes()
    # One solver is new, and the other has already read ahead.
    for solver, start in ((solver_on(reader, seed=2), 4), (unbroken, 7)):
        Path("s_iter_9.caffemodel").unlink()
        solver.restore(f"s_iter_{start}.solverstate")
        solver.step(9 - start)
        assert Path("s_iter_9.caffemodel").read_bytes() == expected


def test_a_run_resumes_on_a_list_that_has_shrunk():
    samples.write_image_list()
    solver_on(image_data("shuffle: true", RANDOM), seed=1).step(2)
    samples.write_image_list(count=3)
    solver = solver_on(image_data("shuffle: true", RANDOM), seed=1)
    solver.restore("s_iter_2.solverstate")
    assert sorted(solver.net.forward(["label"])["label"]) == [0, 1, 2]


def data_threads():
    return {thread for thread in threading.enumerate() if "pycaffe-lite-data" in thread.name}


def open_files():
    return {link.resolve() for link in Path("/proc/self/fd").iterdir() if link.is_file()}


def test_a_dropped_net_leaves_no_thread_or_open_file(reader):
    if not Path("/proc/self/fd").exists():
        pytest.skip("this system does not list open files")
    gc.collect()
    threads, files = data_threads(), open_files()
    net = make_net(reader)
    net.forward()
    started = data_threads() - threads
    assert started or open_files() - files or "HDF5" in reader
    del net
    for thread in started:
        thread.join(10)
    assert data_threads() <= threads
    assert open_files() <= files


def test_a_forked_process_reads_on(monkeypatch):
    """A fork has none of its parent's threads, which a new process id stands in for here."""
    samples.write_image_list()
    net = make_net(image_data())
    net.forward()
    net.layers[0].cursor._pool.close()
    monkeypatch.setattr(os, "getpid", lambda: -1)
    assert batches(net, 2, "label").tolist() == [3, 4, 5, 6, 0, 1]


@pytest.mark.parametrize("name", READERS)
def test_settings_are_checked_without_any_file(name):
    (spec,) = read_net(write("net.prototxt", READERS[name])).layer
    reader = layer_class(spec)(spec)
    reader.check_settings()
    assert reader.batch_size in (3, 4)


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (data(batch=0), "data_param needs a batch_size"),
        (hdf5_data(source=""), "hdf5_data_param needs a source"),
        (hdf5_data().replace("hdf5_data_param", "transform_param {} hdf5_data_param"), "takes no"),
        (image_data("new_height: 5"), "both new_height and new_width"),
        (image_data("rand_skip: 8"), "rand_skip is 8, but list.txt has 7 images"),
        (window_data(transform=""), "needs a crop_size"),
        (window_data("context_pad: 4"), "above twice the context_pad"),
        (window_data('crop_mode: "round"'), "must be one of warp, square"),
        (window_data("fg_fraction: 2"), "from 0 to 1"),
        (MEMORY.replace("width: 3", ""), "needs a batch_size, channels, height and width"),
        (layer("DummyData", "", "a"), "0 shapes for 1 tops"),
        (layer("DummyData", "", "a", "dummy_data_param { num: 1 }"), "0 values of channels"),
        (layer("DummyData", "", "a", "dummy_data_param { num: 1 shape {} }"), "not both"),
        (
            layer("DummyData", "", "a", 'dummy_data_param { shape {} data_filler { type: "x" } }'),
            "the filler's type is 'x'",
        ),
    ],
)
def test_bad_settings(net, message):
    samples.write_image_list()
    with pytest.raises(caffe.CaffeError, match=message):
        make_net(net)


def test_constant_dummy_data_keeps_what_python_sets_but_not_what_a_layer_does(backend):
    settings = "dummy_data_param { shape { dim: 1 } data_filler { value: -8 } }"
    halving = layer("ReLU", "a", "a", "relu_param { negative_slope: 0.5 }")
    net = make_net(layer("DummyData", "", "a b", settings) + halving)
    net.blobs["b"].data[...] = 5
    for _ in range(3):
        assert {name: x.item() for name, x in net.forward().items()} == {"a": -4, "b": 5}


def test_memory_data_equals_caffes(real_caffe):
    script = """
caffe.set_random_seed(1)
net = caffe.Net('net.prototxt', 0)
items = np.arange(18, dtype='f').reshape(6, 1, 1, 3)
net.set_input_arrays(items, np.arange(6, dtype='f'))
found = [[net.forward([name])[name].copy() for _ in range(4)] for name in ('y', 'label')]
np.savez('theirs.npz', *found)
"""
    caffe.set_random_seed(1)
    source = MEMORY.replace("memory_data", "transform_param { mirror: true } memory_data")
    net = make_net(source + dense("data", "y", 2))
    real_caffe.run("python", "-c", f"import caffe, numpy as np{script}")
    net.layers[0].set_arrays(ITEMS, LABELS)
    with np.load("theirs.npz") as theirs:
        for name, expected in zip(("y", "label"), theirs.values(), strict=True):
            np.testing.assert_allclose(batches(net, 4, name), np.concatenate(expected), 1e-5)


def test_memory_data_follows_its_arrays_and_never_changes_them(backend):
    net, items = make_net(MEMORY + layer("Sigmoid", "data", "data")), ITEMS.copy()
    with pytest.raises(caffe.CaffeError, match="no data yet"):
        net.forward()
    net.layers[0].set_arrays(items, labels := LABELS.copy())
    labels[2] = 9
    assert batches(net, 4, "label").ravel().tolist() == [0, 1, 9, 3, 4, 5, 0, 1]
    np.testing.assert_array_equal(items, ITEMS)
    net.layers[0].set_arrays(items, LABELS.reshape(6, 1, 1, 1))
    assert net.forward()["label"].ravel().tolist() == [0, 1]


def test_memory_data_resumes_once_it_has_arrays():
    solver = solver_on(MEMORY, seed=1)
    solver.net.layers[0].set_arrays(ITEMS, LABELS)
    solver.step(2)
    solver = solver_on(MEMORY, seed=1)
    solver.restore("s_iter_2.solverstate")
    solver.net.layers[0].set_arrays(ITEMS, LABELS)
    assert solver.net.forward(["label"])["label"].ravel().tolist() == [4, 5]


@pytest.mark.parametrize(
    ("items", "labels", "message"),
    [
        (ITEMS[:0], LABELS[:0], "the arrays are empty"),
        (ITEMS[:, 0], LABELS, r"the data has shape \(6, 1, 3\)"),
        (ITEMS, LABELS[:4], r"6 items have labels of shape \(4,\)"),
        (ITEMS, list("abcdef"), "not numbers"),
    ],
)
def test_bad_arrays(items, labels, message):
    with pytest.raises(caffe.CaffeError, match=message):
        make_net(MEMORY).layers[0].set_arrays(items, labels)
