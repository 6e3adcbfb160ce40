"""A run survives being stopped, killed, and left without disk space."""

import shutil
import subprocess
from itertools import product
from pathlib import Path

import h5py
import pytest

from pycaffe_lite.solver import events
from tests.data import samples
from tests.safety import killing
from tests.safety.resuming import LAST, MODES, check_resuming, last_pair
from tests.safety.runs import COMMAND, FORMATS, RULES, SOURCES, solver_on, write_data
from tests.support import layer, make_solver, needs_unix, write


@pytest.mark.parametrize(("source", "rule"), list(product(SOURCES, RULES)))
def test_a_resumed_run_ends_on_the_same_bytes(source, rule):
    if source == "leveldb":
        pytest.importorskip("plyvel")
    turn = [*SOURCES].index(source) + [*RULES].index(rule)
    check_resuming(source, rule, [*FORMATS][turn % 2], MODES[turn // 2 % 2], starts=[3 + turn % 3])


@pytest.mark.parametrize("source", ["lmdb", "dummy"])
@pytest.mark.parametrize("moment", ["during", "after"])
def test_so_does_one_that_was_stopped_in_a_test(source, moment):
    write_data(source)
    solver_on(source, settings=f"max_iter: {LAST}").solve()
    shutil.move("run", "unbroken")
    solver = solver_on(source, settings=f"max_iter: {LAST}")

    def stop(event):
        if solver.iter == 4 and (moment == "during" or isinstance(event, events.Tested)):
            solver.request_stop()

    solver.test_nets[0].after_forward(stop) if moment == "during" else solver.listeners.append(stop)
    solver.solve()
    solver_on(source, settings=f"max_iter: {LAST}").solve("run/a_iter_4.solverstate")
    assert last_pair("run") == last_pair("unbroken")


def test_a_pair_may_be_renamed():
    (solver := solver_on("dummy")).step(2)
    for file in solver.snapshot():
        file.rename(f"best{file.suffix}")
    (resumed := solver_on("dummy")).restore("best.solverstate")
    assert (resumed.net.params["b"][0].data == solver.net.params["b"][0].data).all()


@pytest.mark.parametrize("file_format", FORMATS)
def test_kills(file_format):
    killing.check_kills(file_format, kills=2)


def contents():
    files = (file for file in Path().rglob("*") if file.is_file() and file.name != "lock.mdb")
    return {file: file.read_bytes() for file in files}


def assert_fails_on_a_full_disk(arguments, free_bytes):
    limited = "import resource as r, sys, pycaffe_lite.cli.main as m; "
    limited += f"r.setrlimit(r.RLIMIT_FSIZE, ({free_bytes}, {free_bytes})); sys.exit(m.main())"
    command = [COMMAND[0], "-B", "-c", limited, *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1, result.stderr
    assert "cannot write" in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize("too_large", ["weights", "state"])
@needs_unix("a limit on file sizes")
def test_a_full_disk_leaves_the_earlier_snapshots(file_format, too_large):
    write_data("lmdb")
    # Adam's state is larger than the weights, unless they come with their gradients.
    settings = killing.SETTINGS.replace("Adam", "SGD" if too_large == "weights" else "Adam")
    settings += f"snapshot_format: {file_format} snapshot_diff: {too_large == 'weights'}"
    make_solver(killing.NET, settings).step(2)
    arguments = "train --backend numpy --solver solver.prototxt --snapshot run/a_iter_1.solverstate"
    before = contents()
    assert_fails_on_a_full_disk(arguments + FORMATS[file_format], 1_500_000)
    assert contents() == before


@pytest.mark.parametrize("kind", ["lmdb", "leveldb"])
@needs_unix("a limit on file sizes")
def test_a_full_disk_leaves_no_part_of_a_database(kind):
    if kind == "leveldb":
        pytest.importorskip("plyvel")
    samples.write_image_list(sizes=[(99, 99)])
    before = contents()
    assert_fails_on_a_full_disk(f"convert_imageset images/ list.txt db --backend {kind}", 100_000)
    assert contents() == before


@needs_unix("a limit on file sizes")
def test_a_full_disk_leaves_the_rows_that_hdf5_output_has_written():
    ones = "dummy_data_param { shape { dim: [100, 100] } data_filler { value: 1 } }"
    saving = layer("HDF5Output", "a b", "", 'hdf5_output_param { file_name: "out" }')
    write("net.prototxt", layer("DummyData", "", "a b", ones) + saving)
    assert_fails_on_a_full_disk("time --backend numpy --model net.prototxt", 1_000_000)
    with h5py.File("out") as file:
        assert len(file["data"]) == len(file["label"]) > 100
        assert file["data"][...].all()
