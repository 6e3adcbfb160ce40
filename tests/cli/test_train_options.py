"""--set, --snapshot latest and --tensorboard, and the share of zeros in curves."""

import csv
import os
import sys
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from tensorboardX.proto.event_pb2 import Event

import pycaffe_lite as caffe
from pycaffe_lite.cli.commands.plot import draw
from pycaffe_lite.solver.overrides import parse_overrides
from pycaffe_lite.training_log import read_log
from tests.support import data, dense, layer, write, write_digits

TRAIN = "train --backend numpy --solver solver.prototxt"
PROXIMAL = "--set regularization_type=L1 --set regularization_mode=PROXIMAL --set weight_decay=0.1"


@pytest.fixture(autouse=True)
def model():
    write_digits()
    loss = layer("SoftmaxWithLoss", "fc label", "loss") + layer("Accuracy", "fc label", "accuracy")
    write("net.prototxt", data() + dense("data", "fc", 3) + loss)
    settings = """
        net: "net.prototxt" lr_policy: "fixed" base_lr: 0.1 momentum: 0.5 random_seed: 1
        max_iter: 10 display: 5 test_iter: 2 test_interval: 5 snapshot_prefix: "out/run[1]"
    """
    write("solver.prototxt", settings)


def test_set_trains_as_an_edited_file_would(run):
    fields = {"lr_policy": "multistep", "stepvalue": "3,6", "gamma": "0.5", "type": "Nesterov"}
    run(
        f"{TRAIN} --set snapshot_prefix=set " + " ".join(f"-set {k}={v}" for k, v in fields.items())
    )
    edit = '"multistep" stepvalue: 3 stepvalue: 6 gamma: 0.5 type: "Nesterov"'
    write("solver.prototxt", Path("solver.prototxt").read_text().replace('"fixed"', edit))
    run(TRAIN)
    edited = Path("out/run[1]_iter_10.caffemodel").read_bytes()
    assert Path("set_iter_10.caffemodel").read_bytes() == edited


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([r"net=C:\new a=b#1"], r"C:\new a=b#1"),
        (['net="a b"'], "a b"),
        (["net=007"], "007"),
        (["max_iter=1", "max_iter = 2"], 2),
        (["stepvalue=[1, 2]", "stepvalue=3"], [1, 2, 3]),
        (["stepvalue=1", "stepvalue="], []),
        (["test_initialization=false"], False),
    ],
)
def test_values(given, expected):
    assert list(parse_overrides(given).values()) == [expected]


@pytest.mark.parametrize("command", [TRAIN, "check solver.prototxt"])
@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("base_lr", "--set base_lr: it must be FIELD=VALUE"),
        ("baselr=1", "did you mean 'base_lr'"),
        ("max_iter=1.5", "--set max_iter=1.5: "),
        ("'max_iter=1 display: 2'", "a --set of its own"),
        ("regularization_mode=PROXIMALL", "did you mean 'PROXIMAL'"),
        ("iter_size=0", "iter_size must be at least 1"),
    ],
)
def test_a_bad_value_is_named(run, command, assignment, message):
    assert message in run(f"{command} --set {assignment}", status=1)


def test_check_sets_nothing_in_a_net(run):
    assert "only a solver's fields" in run("check net.prototxt --set base_lr=1", status=1)


@pytest.mark.parametrize(("kind", "end"), [("BINARYPROTO", ""), ("HDF5", ".h5")])
def test_one_command_starts_a_job_and_takes_it_up_again(run, kind, end):
    caffe.Net("net.prototxt", caffe.TRAIN).save("start.caffemodel")
    job = f"{TRAIN} --weights start.caffemodel --set snapshot_format={kind} --snapshot latest"
    run(f"{job} --set max_iter=12 --set snapshot_prefix=unbroken")
    assert "Finetuning from" in run(f"{job} --set max_iter=9")
    write("out/run[1]_other_iter_11.solverstate", "another prefix's")
    assert f"_iter_9.solverstate{end}\n" in run(job)
    os.utime(f"out/run[1]_iter_10.solverstate{end}", (0, 0))
    log = run(f"{job} --set max_iter=12")
    assert f"_iter_10.solverstate{end}\n" in log
    assert f"_iter_9.solverstate{end} was written later" in log
    assert "Finetuning from" not in log
    unbroken = Path(f"unbroken_iter_12.caffemodel{end}").read_bytes()
    assert Path(f"out/run[1]_iter_12.caffemodel{end}").read_bytes() == unbroken


def test_a_named_state_takes_no_weights(run):
    with pytest.raises(SystemExit, match="2"):
        run(f"{TRAIN} --snapshot a.solverstate --weights a.caffemodel")


def scalars(folder):
    """A record is a length of 8 bytes, a checksum of 4, an event, and another checksum."""
    (content,), found = map(Path.read_bytes, Path(folder).iterdir()), {}
    while content:
        end = 12 + int.from_bytes(content[:8], "little")
        event, content = Event.FromString(content[12:end]), content[end + 4 :]
        found |= {(x.tag, event.step): x.simple_value for x in event.summary.value}
    return found


def test_every_kind_of_curve_has_the_share_of_zeros(run):
    log = read_log(write("run.log", run(f"{TRAIN} {PROXIMAL} --tensorboard curves")))
    net = caffe.Net("net.prototxt", caffe.TEST, weights="out/run[1]_iter_10.caffemodel")
    share = pytest.approx((net.params["fc"][0].data == 0).mean())
    assert 0 < share.expected < 1

    found = scalars("curves")
    assert (found["test/exact_zeros", 0], found["test/exact_zeros", 10]) == (0, share)
    assert found["train/learning_rate", 5] == pytest.approx(0.1)
    for record in log.records:
        for name, (value,) in record.outputs.items():
            tag = f"{'train' if record.test_net is None else 'test'}/{name}"
            assert found[tag, record.iteration] == pytest.approx(value, 1e-5)

    run("parse_log run.log .")
    *_, last = csv.DictReader(Path("run.log.test").read_text().splitlines())
    assert float(last["ExactZeros"]) == share
    draw(figure := Figure(), {"run.log": log})
    (axes,) = (axes for axes in figure.axes if axes.get_ylabel() == "share of zeros")
    assert axes.lines[0].get_xydata()[-1].tolist() == [10, share]


def test_tensorboard_fails_before_training(run, monkeypatch):
    assert "cannot write curves in" in run(f"{TRAIN} --tensorboard net.prototxt/a", status=1)
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    assert "`tensorboard` extra" in run(f"{TRAIN} --tensorboard curves", status=1)
    assert not Path("out").exists()
