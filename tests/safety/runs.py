"""Small training runs with Dropout and BatchNorm, on each kind of data source."""

import sys

import numpy as np

from pycaffe_lite.data.imageset import convert_imageset
from tests.data import samples
from tests.parity.cases.solvers import RULES
from tests.support import conv, data, dense, layer, make_solver, write_digits

CROPS = "crop_size: 5 mirror: true scale: 0.004"
SOURCES = {
    "lmdb": data(transform=CROPS),
    "leveldb": data("level", transform=CROPS, backend="LEVELDB"),
    "encoded": data("encoded", 3, CROPS),
    "images": samples.image_data("shuffle: true rand_skip: 5", CROPS),
    "windows": samples.window_data("context_pad: 1 scale: 0.004", "crop_size: 8 mirror: true"),
    "hdf5": samples.hdf5_data("shuffle: true"),
    # It draws an odd number of values.
    "dummy": layer(
        "DummyData",
        "",
        "data label",
        "dummy_data_param { shape { dim: [3, 1, 3, 3] } shape { dim: 3 } "
        'data_filler { type: "gaussian" } data_filler { type: "uniform" max: 5 } }',
    ),
    "memory": layer(
        "MemoryData",
        "",
        "data label",
        "memory_data_param { batch_size: 2 channels: 1 height: 2 width: 3 }",
    ),
}
BODY = (
    layer("Reshape", "data", "x", "reshape_param { shape { dim: [0, 1, 0, -1] } }")
    + conv("x", "a", 3, "kernel_size: 1")
    + layer("BatchNorm", "a", "a")
    + layer("Scale", "a", "a", "scale_param { bias_term: true }")
    + layer("ReLU", "a", "a")
    + layer("Dropout", "a", "a")
    + dense("a", "b", 13)
    + layer("SoftmaxWithLoss", "b label", "loss")
)
FORMATS = {"BINARYPROTO": "", "HDF5": ".h5"}
COMMAND = [sys.executable, "-m", "pycaffe_lite"]


def write_data(source):
    if source in ("lmdb", "leveldb"):
        write_digits("digits" if source == "lmdb" else "level", backend=source)
    elif source in ("images", "encoded"):
        samples.write_image_list()
        convert_imageset("images", "list.txt", "encoded", encoding="")
    elif source == "windows":
        samples.write_windows()
    elif source == "hdf5":
        samples.write_tables()


def solver_on(source, rule="SGD", settings="", seed=1):
    settings += f' type: "{rule}" {RULES[rule]} lr_policy: "multistep" gamma: 0.5 stepvalue: [3, 9]'
    settings += ' weight_decay: 0.001 test_iter: 2 test_interval: 4 snapshot_prefix: "run/a"'
    solver = make_solver(SOURCES[source] + BODY, f"{settings} random_seed: {seed}")
    for net in (solver.net, *solver.test_nets) if source == "memory" else ():
        net.set_input_arrays(np.sin(np.arange(84)).reshape(14, 1, 2, 3), np.arange(14) % 5)
    return solver
