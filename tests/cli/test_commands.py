import os
import re
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from pycaffe_lite.cli.main import main
from pycaffe_lite.solver import events
from tests.parity.cases.solvers import NET
from tests.support import needs_unix, write, write_digits

SOLVER = 'net: "net.prototxt" base_lr: 0.1 lr_policy: "fixed" display: 2 snapshot_prefix: "out/a" '
LOG_LINE = r"[IW]\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ \w+\.py:\d+\] .+"


@pytest.fixture(autouse=True)
def files(in_scratch_folder):
    write_digits()
    write("net.prototxt", 'name: "two\\nlines"\n' + NET)
    write("solver.prototxt", SOLVER + "max_iter: 4 snapshot: 2")


def test_train_resume_test_time_and_export(run):
    log = run("train -solver solver.prototxt")
    assert all(re.fullmatch(LOG_LINE, line) for line in log.splitlines())
    resumed = run("train --solver=solver.prototxt -snapshot=out/a_iter_2.solverstate")
    assert "Iteration 0" not in resumed
    assert re.search("Iteration 4, loss = .*", log)[0] in resumed

    trained = "-model net.prototxt -weights out/a_iter_4.caffemodel"
    scores = run(f"test {trained} -iterations 2")
    batches = [float(value) for value in re.findall(r"Batch \d, loss = (\S+)", scores)]
    assert float(re.search(r"Loss: (\S+)", scores)[1]) == pytest.approx(sum(batches) / 2, rel=1e-5)
    Path("start").write_bytes(Path("out/a_iter_4.caffemodel").read_bytes())
    assert "Copied: a, c" in run("train -solver solver.prototxt -weights start")
    assert re.search(r" a\tbackward: [\d.]+ ms", run("time -model net.prototxt -iterations 2"))
    assert "'prob': batch x 3" in run(f"export {trained} --output a.onnx")
    assert "is also an input" in run(f"export {trained} --output ./out/a_iter_4.caffemodel", 1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "num_output: 3",
            "num_ouput: 3",
            "net.prototxt:6: .*'num_ouput'; did you mean 'num_output'",
        ),
        ('"TanH"', '"Tanh"', "net.prototxt: layer 'tanh' has the unknown type 'Tanh'; did you"),
        ('"digits"', '"gone"', r"net.prototxt: layer 'data' \(Data\): cannot find 'gone'"),
        ('bottom: "c" bottom: "label"', 'bottom: "b" bottom: "label"', "layer 'loss' .* labels"),
    ],
)
def test_a_mistake_is_one_line(old, new, message, run):
    write("net.prototxt", Path("net.prototxt").read_text().replace(old, new))
    last = run("train -solver solver.prototxt", 1).splitlines()[-1]
    assert re.match(f"pycaffe-lite: error: .*{message}", last)


@pytest.mark.parametrize(
    "command",
    ["", "train", "train -solver s -weights w -snapshot s", "time -model m -iterations 0", "trian"],
)
def test_bad_usage(command):
    with pytest.raises(SystemExit, match="2"):
        main(command.split())


def test_only_an_explicit_gpu_must_exist(run):
    absent = 0 if find_spec("cupy") is None else 999
    write("solver.prototxt", f"{SOLVER} max_iter: 1 solver_mode: GPU device_id: {absent}")
    assert run("train -solver solver.prototxt").count("no usable GPU") == 1
    assert "error: no usable GPU" in run(f"train -solver solver.prototxt -gpu {absent}", 1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@needs_unix("to signal another process")
def test_a_signal_saves_the_run(number):
    write("solver.prototxt", SOLVER + "max_iter: 100000000")
    command = [sys.executable, "-m", "pycaffe_lite", "train", "-solver", "solver.prototxt"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "Iteration 2" in line)
        process.send_signal(number)
        assert "stopped early" in process.communicate(timeout=60)[1]
    assert process.returncode == 0
    assert sorted(path.suffix for path in Path("out").iterdir()) == [".caffemodel", ".solverstate"]


@pytest.mark.parametrize("name", ["SIGINT", "SIGBREAK" if os.name == "nt" else "SIGHUP"])
def test_so_does_one_that_the_process_raises(name, run, monkeypatch):
    def log_event(solver, event):
        if isinstance(event, events.Snapshotted):
            signal.raise_signal(getattr(signal, name))

    monkeypatch.setattr("pycaffe_lite.cli.commands.train.log_event", log_event)
    write("solver.prototxt", SOLVER + "max_iter: 99 snapshot: 5")
    run("train --solver solver.prototxt --sighup_effect stop")
    assert [path.name for path in Path("out").glob("*.solverstate")] == ["a_iter_5.solverstate"]


def test_demo(run):
    write("lenet-demo/mine", "")
    ours, onnx = re.findall(r"in (?:the net|ONNX Runtime) +([\d.]+)%", run("demo"))
    assert ours == onnx
    assert float(ours) > 95
    assert Path("lenet-demo-2/lenet.onnx").is_file()
    assert "is not empty" in run("demo --output lenet-demo", 1)
