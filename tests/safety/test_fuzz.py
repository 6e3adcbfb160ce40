"""A few trials of each fuzz target, and a case for each kind of fault that longer runs found."""

import os
from contextlib import suppress
from pathlib import Path
from random import Random

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.schema import binary
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net
from tests.data import samples
from tests.safety.fuzz_targets import SMALL, SOLVER, TARGETS, put
from tests.support import inputs, layer, make_net, make_solver, needs_unix, write


@pytest.mark.parametrize("name", TARGETS)
def test_only_our_own_errors_come_out(name):
    if name == "databases":
        pytest.importorskip("plyvel")
    caffe.set_cpu_backend("numpy")
    trial, accepted = TARGETS[name](), 0
    for seed in range(40):
        with suppress(caffe.CaffeError):
            trial(Random(seed))
            accepted += 1
    assert accepted < 40


def test_an_old_setting_that_todays_field_cannot_hold():
    write("old", 'layers { layer { type: "images" new_height: -2 } }')
    with pytest.raises(caffe.CaffeError, match=r"^old: an old setting does not fit"):
        read_net("old")


@pytest.mark.parametrize("old", [{"bottom": ["?"]}, {"layer": {"type": "?"}}])
def test_an_old_name_that_is_not_utf_8(old):
    put("old", pb.NetParameter(layers=[old]).SerializeToString().replace(b"?", b"\xf9"))
    with pytest.raises(caffe.CaffeError, match=r"^old: "):
        binary.read_binary_net("old")


@pytest.mark.parametrize("name", [b"\xf9", b"a" * 5000, b"a\0"])
def test_a_state_that_names_impossible_weights(name):
    solver = make_solver(SMALL, SOLVER)
    state = binary.read_message(solver.snapshot()[1], pb.SolverState(), "state")
    state.learned_net = "?" * len(name)
    put("state", state.SerializeToString().replace(b"?" * len(name), name, 1))
    with pytest.raises(caffe.CaffeError, match="its weights are missing"):
        solver.restore("state")


@pytest.mark.parametrize("prefix", ["a" * 5000, "a\\0"], ids=["long", "zero"])
@needs_unix("an error at the mere look at a long name")
def test_an_impossible_snapshot_prefix(prefix):
    with pytest.raises(caffe.CaffeError, match="cannot write snapshots at"):
        make_solver(SMALL, f'{SOLVER} snapshot_prefix: "{prefix}"')


def test_an_infinite_aspect_ratio():
    boxes = layer("PriorBox", "x x", "y", "prior_box_param { min_size: 1 aspect_ratio: inf }")
    with pytest.raises(caffe.CaffeError, match="above 0, and finite"):
        make_net(inputs(x=(1, 1, 2, 2)) + boxes)


def test_a_history_that_has_overflowed_under_a_frozen_zero():
    solver = make_solver(SMALL, SOLVER + "freeze_zeros: true")
    solver.net.params["a"][0].data[0, 0] = 0
    solver.step(1)
    state = binary.read_message(solver.snapshot()[1], pb.SolverState(), "state")
    state.history[0].data[0] = np.inf
    solver.restore(put("state", state.SerializeToString()))
    assert solver.iter == 1


def test_hdf5_data_with_a_damaged_group():
    samples.write_tables()
    put("0.h5", Path("0.h5").read_bytes().replace(b"SNOD", b"SNUD"))
    with pytest.raises(caffe.CaffeError, match=r"'0.h5': it cannot be read as HDF5"):
        make_net(samples.hdf5_data())


@pytest.mark.parametrize("file_format", ["BINARYPROTO", "HDF5"])
@needs_unix("file names that are any bytes")
def test_snapshots_under_a_path_that_is_not_utf_8(file_format):
    settings = f"{SOLVER} snapshot_format: {file_format} net_param {{ {SMALL} }}"
    (solver := caffe.get_solver(write(os.fsdecode(b"\xe9/\xe9.prototxt"), settings))).step(1)
    _, state = solver.snapshot()
    solver.step(1)
    solver.restore(state)
    assert solver.iter == 1
