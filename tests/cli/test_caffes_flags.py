"""Command lines as Caffe's users have them in their scripts."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support import conv, data, dense, layer, needs_unix, write, write_digits

SHARED = 'param { name: "w" } param { lr_mult: 0 }'
NET = (
    data()
    + conv("data", "a", 2)
    + layer("TanH", "a", "a")
    + dense("a", "b", 3)
    + dense("b", "c", 3, SHARED)
    + dense("c", "d", 3, SHARED)
    + layer("Accuracy", "d label", "accuracy")
    + layer("SoftmaxWithLoss", "d label", "")
)
SOLVER = 'net: "net" base_lr: 0.1 lr_policy: "fixed" max_iter: 3 display: 2 snapshot_prefix: "a" '
TEST = "test -model net -weights a_iter_3.caffemodel -iterations 1"


@pytest.fixture(autouse=True)
def files(in_scratch_folder):
    write_digits()
    write("net", NET)
    write("solver", SOLVER)


@pytest.mark.parametrize(
    "command",
    [
        "-solver solver train",
        "--stage test --backend numpy train --solver=solver",
        "train -solver missing -solver solver -level -1",
        "train -solver solver -snapshot '' -weights= -gpu ''",
        "--logtostderr train -solver solver -nocolorlogtostderr -alsologtostderr=1 -v 2",
        "train -flagfile flags",
    ],
)
def test_spellings_that_gflags_allows(command, run):
    write("flags", "# The solver:\r\n\r\n  --solver=solver\r\n")
    assert "Optimization Done." in run(command)


def test_the_flags_of_other_commands_are_passed_over_with_a_warning(run):
    log = run("time -model net -iterations 1 -weights none -solver=none")
    assert re.match("W.*time makes no use of --weights, --solver", log)
    with pytest.raises(SystemExit, match="2"):
        run("time -model net -solvr none")


def test_glogs_folder_and_level(run, monkeypatch):
    log = run("train -solver solver -log_dir logs")
    assert [path.read_text() for path in Path("logs").iterdir()] == [log]
    monkeypatch.setenv("GLOG_minloglevel", "2")
    assert run("train -solver solver") == ""


def test_a_list_of_weights_and_a_name_with_a_comma(run):
    run("train -solver solver")
    Path("a,b").write_bytes(Path("a_iter_3.caffemodel").read_bytes())
    losses = {
        re.search("Loss: .*", run(f"{TEST} -weights {files}"))[0]
        for files in ("a,b", "a_iter_3.caffemodel,a_iter_3.caffemodel")
    }
    assert len(losses) == 1


@pytest.mark.parametrize("command", ["train -solver solver", TEST])
def test_debug_info_gives_caffes_lines(command, run, real_caffe):
    assert "[Forward]" not in run("train -solver solver")
    write("net", f"debug_info: true {NET}")
    write("solver", f"{SOLVER} debug_info: true random_seed: 1 test_iter: 1 test_interval: 3")
    number = r"(?<=[ (])\d[\d.e+-]*(?=[,)]|$)"
    ours, theirs = (
        "\n".join(re.findall(r"\] ( +\[(?:For|Back)ward\].*)", log))
        for log in (run(command), real_caffe.run("caffe", *command.split()))
    )
    assert "[Forward] Layer d, param blob w data" in theirs
    assert re.sub(number, "", ours, flags=re.M) == re.sub(number, "", theirs, flags=re.M)
    values = [np.float64(re.findall(number, text, re.M)) for text in (ours, theirs)]
    np.testing.assert_allclose(*values, rtol=1e-4)


@needs_unix("to send Ctrl-C to one process")
def test_ctrl_c_saves_the_run_though_it_also_ends_tee():
    write("endless", SOLVER.replace("3 display: 2", "100000000 display: 1").replace('"a"', '"b"'))
    command = [sys.executable, "-m", "pycaffe_lite", "train", "-solver", "endless"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "Iteration 2" in line)
        process.stderr.close()
        process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    assert len(list(Path().glob("b_iter_*"))) == 2
