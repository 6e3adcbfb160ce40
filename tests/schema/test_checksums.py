"""Damage to our weights and states is refused. An edit by another program is not damage."""

import shutil
from pathlib import Path
from zlib import crc32

import h5py
import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
from pycaffe_lite.errors import FileError
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.schema import hdf5
from tests.support import dense, inputs, layer, make_net, make_solver, weights_of

FORMATS = ["BINARYPROTO", "HDF5"]
NET = layer(
    "DummyData",
    "",
    "x y",
    'dummy_data_param { shape { dim: [1, 3] } data_filler { type: "uniform" } }',
)
NET += dense("x", "a/b", 3) + layer("EuclideanLoss", "a/b y", "loss")


def snapshot(file_format, seed=1):
    settings = f'base_lr: 0.1 lr_policy: "fixed" momentum: 0.9 snapshot_format: {file_format}'
    (solver := make_solver(NET, f"{settings} random_seed: {seed}")).step(2)
    return solver, *solver.snapshot()


def flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :]


def rewrite(file, content):
    file.unlink(missing_ok=True)  # Some file systems wait for the disk when a file is overwritten.
    file.write_bytes(content)


def test_the_seal_is_as_documented():
    make_net(NET).save("w")
    seal, message = Path("w").read_bytes()[:28], Path("w").read_bytes()[28:]
    numbers = len(message).to_bytes(8, "little") + bytes(4) + crc32(message).to_bytes(4, "little")
    assert seal == b"\xe2\xb8\x04\x18\x89PCLITE1" + numbers


def test_any_cut_and_any_flip_of_a_binary_snapshot_is_refused():
    solver, *files = snapshot("BINARYPROTO")
    for file in files:
        whole = file.read_bytes()
        for at in [*range(120), *range(len(whole) - 40, len(whole))]:
            for damaged in (whole[:at], flipped(whole, at)):
                rewrite(file, damaged)
                with pytest.raises(caffe.CaffeError, match=file.name):
                    solver.restore(files[1])
        file.write_bytes(whole)
    solver.restore(files[1])


def test_damage_to_hdf5_is_refused_unless_it_lies_in_padding():
    arrays = [np.float32(3)[...], np.arange(1, 20_000, dtype=np.float32)]
    hdf5.write_weights("w", {"data": [("a/b", arrays)]})
    whole = Path("w").read_bytes()
    large, index = whole.index(arrays[1].tobytes()), whole.index(b"TREE")
    in_values = [whole.index(arrays[0].tobytes()), large, large + 70_001]
    for at in [*in_values, *range(0, index, 3), *range(index, index + 90)]:
        rewrite(Path("cut"), whole[:at])
        with pytest.raises(FileError, match=r"^cut"):
            hdf5.read_weights("cut")
        rewrite(Path("w"), flipped(whole, at))
        try:
            found = hdf5.read_weights("w")
        except FileError:
            continue
        assert at not in in_values
        np.testing.assert_equal([array.values for array in found["a/b"].values()], arrays)


def test_binary_files_may_be_edited_by_other_programs():
    solver, weights, state = snapshot("BINARYPROTO")
    net = caffe_pb2.NetParameter.FromString(weights.read_bytes())
    net.layer[1].blobs[1].data[0] = 7
    net.ClearField("name")
    weights.write_bytes(net.SerializeToString())
    edited = caffe_pb2.SolverState.FromString(state.read_bytes())
    edited.iter = 1
    state.write_bytes(edited.SerializeToString())
    assert main(["upgrade_net_proto_binary", str(weights), "upgraded"]) == 0
    for _ in ("as edited", "as upgraded"):
        solver.restore(state)
        assert (solver.iter, solver.net.params["a/b"][1].data[0]) == (1, 7)
        shutil.copy("upgraded", weights)


def test_real_caffe_may_edit_them_too(real_caffe):
    text = inputs(x=(1, 200)) + dense("x", "a", 100)
    (source := make_net(text)).save("ours")
    source.save_hdf5("ours.h5")
    real_caffe.run("upgrade_net_proto_binary", "ours", "upgraded")
    script = "n = caffe.Net('net.prototxt', 0); n.load_hdf5('ours.h5'); n.save('converted')"
    real_caffe.run("python", "-c", f"import caffe; {script}")
    assert b"PCLITE" in Path("upgraded").read_bytes()
    for name in ("upgraded", "converted"):
        np.testing.assert_equal(weights_of(make_net(text, weights=name)), weights_of(source))


def test_hdf5_may_be_edited_in_place():
    text = inputs(x=(1, 200)) + dense("x", "a", 100)
    make_net(text).save_hdf5("w")
    with h5py.File("w", "r+") as file:
        file["data/a/0"][3, 4], file["data/a/1"][5] = 6, 7
    weight, bias = weights_of(make_net(text, weights="w"))
    assert (weight[3, 4], bias[5]) == (6, 7)


@pytest.mark.parametrize("file_format", FORMATS)
def test_a_state_refuses_another_runs_weights_but_takes_edited_ones(file_format):
    solver, weights, state = snapshot(file_format)
    first_state = state.read_bytes()
    snapshot(file_format, seed=2)
    state.write_bytes(first_state)
    with pytest.raises(caffe.CaffeError, match=f"{weights} is from another snapshot"):
        solver.restore(state)
    solver.net.params["a/b"][1].data[0] = 7
    (solver.net.save_hdf5 if file_format == "HDF5" else solver.net.save)(weights)
    solver.step(1)
    solver.restore(state)
    assert solver.net.params["a/b"][1].data[0] == 7


@pytest.mark.parametrize("file_format", FORMATS)
def test_a_renamed_pair_resumes_after_another_run_has_taken_its_name(file_format):
    solver, *pair = snapshot(file_format)
    _, state = (file.rename("best" + "".join(file.suffixes)) for file in pair)
    later, *_ = snapshot(file_format, seed=2)
    later.restore(state)
    np.testing.assert_equal(weights_of(later.net), weights_of(solver.net))


@pytest.mark.parametrize(
    ("shape", "count", "message"),
    [((2**20, 2**20), 1, "more than the 2,147,483,647"), ((2**31 - 1,), 300, "GiB of memory")],
)
def test_a_small_hdf5_file_that_declares_vast_arrays(shape, count, message):
    with h5py.File("w", "w") as file:
        for number in range(count):
            file.create_dataset(f"data/{number}/0", shape, "f8", chunks=True)
    with pytest.raises(FileError, match=f"^w: .*{message}"):
        hdf5.read_weights("w")


def test_deeply_nested_hdf5_groups():
    with h5py.File("w", "w") as file:
        file.create_group("data" + "/a" * 200)
    with pytest.raises(FileError, match="more than 100 deep"):
        hdf5.read_weights("w")
