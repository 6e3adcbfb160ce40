"""Snapshots whose names are taken: by another run, a protected file, or one that is open."""

import errno
import time
from pathlib import Path

import pytest

import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
from pycaffe_lite.solver import events
from tests import windows
from tests.safety.runs import FORMATS, solver_on
from tests.support import weights_of

PLAN = "max_iter: 4 snapshot: 2"
TRAIN = ["train", "--backend=numpy", "--solver=solver.prototxt"]


@pytest.fixture(autouse=True)
def on_the_plain_kernels():
    caffe.set_cpu_backend("numpy")


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def folders():
    return sorted(path.name for path in Path("run").iterdir() if path.is_dir())


@pytest.mark.parametrize("file_format", FORMATS)
def test_each_earlier_run_is_moved_aside_and_still_resumes(file_format, capsys):
    plan, runs = f"{PLAN} snapshot_format: {file_format}", []
    for seed in (1, 2, 3):
        solver_on("dummy", settings=plan, seed=seed)
        assert main(TRAIN) == 0
        runs.append(files_in("run"))
    assert runs[0] != runs[1] != runs[2]
    assert [files_in(f"run/{name}") for name in folders()] == runs[:2]
    assert str(Path("run/a_earlier_2/a_iter_4.solverstate")) in capsys.readouterr().err
    solver_on("dummy", settings=plan).solve(
        f"run/a_earlier_1/a_iter_2.solverstate{FORMATS[file_format]}"
    )
    last = f"a_iter_4.caffemodel{FORMATS[file_format]}"
    assert files_in("run")[last] == runs[0][last]
    assert files_in("run/a_earlier_3")[last] == runs[2][last]


def test_nothing_is_moved_for_the_same_bytes_for_a_runs_own_files_or_under_overwrite():
    solver_on("dummy", settings=PLAN).solve()
    solver_on("dummy", settings=PLAN).solve("run/a_iter_2.solverstate")
    (solver := solver_on("dummy", settings=PLAN)).solve()
    solver.net.params["b"][0].data[...] = 1
    solver.snapshot()
    before = files_in("run")
    solver_on("dummy", settings=PLAN, seed=2)
    assert main([*TRAIN, "--overwrite"]) == 0
    assert folders() == []
    assert all(content != before[name] for name, content in files_in("run").items())


def test_going_back_to_a_state_keeps_what_came_after_it():
    (solver := solver_on("dummy", settings=PLAN)).solve()
    first = files_in("run")
    solver.param.base_lr /= 2
    solver.solve("run/a_iter_2.solverstate")
    assert files_in("run/a_earlier_1") == {k: v for k, v in first.items() if "iter_4" in k}


def test_weights_without_a_state_are_kept_too():
    (solver := solver_on("dummy", settings=PLAN, seed=2)).net.save("run/a_iter_2.caffemodel")
    before = files_in("run")
    solver.step(2)
    assert files_in("run/a_earlier_1") == before


@pytest.mark.parametrize("name", ["a_iter_2.solverstate", "a_iter_4.caffemodel"])
@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_a_protected_snapshot_is_refused_before_training(name, flags, capsys):
    solver_on("dummy", settings=PLAN).solve()
    Path("run", name).chmod(0o444)
    before = files_in("run")
    solver_on("dummy", settings=PLAN, seed=2)
    assert main([*TRAIN, *flags]) == 1
    log = capsys.readouterr().err
    assert f"{name}: it is write-protected" in log
    assert "Solving" not in log
    assert (files_in("run"), folders()) == (before, [])


def test_a_script_is_refused_only_when_it_would_meet_the_protected_file():
    solver_on("dummy", settings=PLAN).solve()
    Path("run/a_iter_4.caffemodel").chmod(0o444)
    (solver := solver_on("dummy", settings=PLAN)).step(2)
    with pytest.raises(caffe.CaffeError, match="write-protected"):
        solver.step(2)
    assert solver.iter == 2
    solver.restore("run/a_iter_4.solverstate")
    with pytest.raises(caffe.CaffeError, match="write-protected"):
        solver.snapshot()


def assert_saved_under_another_name(solver, reason):
    before = files_in("run")
    solver.listeners.append((heard := []).append)
    solver.solve()
    (warned,) = (event for event in heard if isinstance(event, events.Warned))
    assert reason in warned.message
    assert (files_in("run").items() >= before.items(), folders()) == (True, [])
    (resumed := solver_on("dummy")).restore("run/a_spare_1_iter_2.solverstate")
    assert all(map((lambda a, b: (a == b).all()), weights_of(resumed.net), weights_of(solver.net)))


def test_a_stop_that_meets_a_protected_file_loses_nothing():
    solver_on("dummy", settings="max_iter: 2").solve()
    Path("run/a_iter_2.caffemodel").chmod(0o444)
    solver = solver_on("dummy", settings="max_iter: 9", seed=2)
    solver.add_callback(lambda: solver.iter == 1 and solver.request_stop(), int)
    assert_saved_under_another_name(solver, "write-protected")


@pytest.mark.parametrize("kind", ["caffemodel", "solverstate"])
def test_nor_does_a_file_that_another_program_has_open_on_windows(kind, monkeypatch):
    solver_on("dummy", settings="max_iter: 2").solve()
    solver = solver_on("dummy", settings="max_iter: 2", seed=2)
    windows.pretend(monkeypatch)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    with Path(f"run/a_iter_2.{kind}").open("rb"):
        assert_saved_under_another_name(solver, f"{kind}: another program has it open")


def test_nor_does_an_earlier_pair_that_cannot_be_moved(monkeypatch):
    """As when it is a link to another disk."""
    solver_on("dummy", settings="max_iter: 2").solve()
    replace = Path.replace

    def within_one_folder(source, target):
        if source.resolve().parent != target.resolve().parent:
            raise OSError(errno.EXDEV, "another device")
        replace(source, target)

    monkeypatch.setattr(Path, "replace", within_one_folder)
    solver = solver_on("dummy", settings="max_iter: 2", seed=2)
    assert_saved_under_another_name(solver, "another device")
