"""Logs as other ages, systems and forks of Caffe write them."""

import csv
from math import inf, nan
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from pycaffe_lite.cli.commands.plot import draw
from pycaffe_lite.training_log import read_log
from tests.support import write

STAMP = "I0101 00:00:{:02}.000000  7 solver.cpp:9] "
TODAY = """\
Iteration 0, Testing net (#0)
    Test net output #0: accuracy = 0.25
Iteration 0 (-nan(ind) iter/s, 1s/5 iters), loss = 3
    Train net output #0: loss = 6 (* 0.5 = 3 loss)
Iteration 0, lr = 0.1
Iteration 5 (5 iter/s, 1s/5 iters), loss = 1.25
    Train net output #0: loss = 2.5 (* 0.5 = 1.25 loss)
Iteration 5, lr = 1e-05
"""
NVIDIA = """\
Iteration 0, Testing net (#0)
    (0.0)    Test net output #0: accuracy = 0.25
    [0.0] Iteration 0 (1 s), loss = 3
    [0.0]     Train net output #0: loss = 6 (* 0.5 = 3 loss)
[0.0] Iteration 0, lr = 0.1, m = 0.9, lrm = 1, wd = 0.0005, gs = 1
    [0] Iteration 5 (5 iter/s, 1s/5 iter), 0.1/90ep, loss = 1.25
    [0]     Train net output #0: loss = 2.5 (* 0.5 = 1.25 loss)
Iteration 5 (5/s), lr = 1e-05, m = 0.9
"""


def stamped(messages, stamp=STAMP):
    return "".join(stamp.format(n) + line for n, line in enumerate(messages.splitlines(True)))


@pytest.fixture
def tables(run):
    """Each table by columns. No line may be left out."""

    def tables(content):
        Path("log").write_bytes(content if isinstance(content, bytes) else content.encode())
        assert not run("parse_log log .")
        return [columns(path) for path in map(Path, ("log.train", "log.test")) if path.exists()]

    return tables


def columns(path):
    rows = csv.reader(path.read_text().splitlines())
    return {name: [float(x) if x else None for x in xs] for name, *xs in zip(*rows, strict=True)}


@pytest.mark.parametrize(
    ("text", "value"),
    {
        **dict.fromkeys(["1.#QNAN", "-1.#QNAN", "1.#SNAN", "-1.#IND", "-1.#IND00"], nan),
        **dict.fromkeys(["-nan(ind)", "nan(snan)", "NaN"], nan),
        "1.#INF": inf,
        "-1.#INF": -inf,
        "Inf": inf,
        "2.5e-005": 2.5e-5,
        "2E+03": 2e3,
        "0,5": 0.5,
    }.items(),
)
def test_numbers_of_other_systems(text, value, tables):
    output = f"net output #0: loss = {text} (* 1 = {text} loss)\n"
    messages = f"Iteration 1, loss = {text}\nTrain {output}Iteration 1, lr = {text}\n"
    train, test = tables(stamped(f"{messages}Iteration 1, Testing net (#0)\nTest {output}"))
    losses = [record.loss for record in read_log("log").records]
    np.testing.assert_equal(train["loss"] + train["LearningRate"] + test["loss"], [value] * 3)
    np.testing.assert_equal(losses, [value] * 2)


FORMS = {
    "NVIDIA": stamped(NVIDIA),
    "NVIDIA's detectors": stamped(TODAY.replace("    Test net output", "Test net output mAP")),
    "a path on Windows": stamped(TODAY, STAMP.replace("solver", r"C:\My Caffe\solver")),
    "PowerShell": stamped(TODAY).replace(" = ", " = \n").replace("\n", "\r\n").encode("utf-16"),
    "colours": stamped(TODAY, STAMP + "\x1b[0;33m").replace("\n", "\x1b[m\n"),
    "no glog": stamped(TODAY, "15081384{:02}  INFO: src/caffe/solver.cpp : line 218 : "),
    "no times": stamped(TODAY, "I1203 solver.cpp:204] "),
    "no stamps": TODAY,
}


@pytest.mark.parametrize("form", FORMS)
def test_lines_of_other_systems_and_forks(form, tables):
    train, test = tables(FORMS[form])
    seconds = [nan] * 3 if form in ("no times", "no stamps") else [2, 5, 0]
    np.testing.assert_equal(train.pop("Seconds") + test.pop("Seconds"), seconds)
    assert train == {"NumIters": [0, 5], "LearningRate": [0.1, 1e-5], "loss": [6, 2.5]}
    assert test == {"NumIters": [0], "LearningRate": [0.1], "accuracy": [0.25]}


@pytest.mark.parametrize(
    "start",
    [
        "Testing net\n",
        "Iteration 20, Testing net\n",
        "Iteration 20, Testing net (#0)\n    ",
        "Iteration 20, ",
    ],
)
def test_scores_without_names(start, tables):
    steps = "Iteration 20, lr = 0.1\nIteration 20, loss = 2\n"
    train, test = tables(stamped(f"{steps}{start}Test score #0: 0.5\nTest score #1: 1.5\n"))
    assert (train["loss"], test["NumIters"]) == ([2], [20])
    assert (test["score #0"], test["score #1"]) == ([0.5], [1.5])


def test_a_tests_loss_that_is_no_output(tables):
    _, test = tables(stamped(TODAY.replace("(#0)\n", "(#0)\nTest loss: 0.75\n")))
    assert (test["loss"], test["accuracy"]) == ([0.75], [0.25])


def test_each_run_in_a_log_keeps_its_rows_and_rates(tables):
    old = "Solving N\nIteration 5, lr = 0.5\nIteration 5, loss = 9\nSolving N\n"
    train, test = tables(stamped(old + TODAY + TODAY.replace("lr = 0.1", "lr = 0.2")))
    assert train["loss"] == [9, 6, 2.5, 6, 2.5]
    assert train["LearningRate"] == [0.5, 0.1, 1e-5, 0.2, 1e-5]
    assert test["LearningRate"] == [0.1, 0.2]


def test_ranks_that_write_at_once_keep_their_outputs(tables):
    messages = ["Iteration 0, loss = {}", "Train net output #0: loss = {}"]
    lines = [f"I0101 00:00:00.0 {n} a.cpp:1] {text.format(n)}\n" for text in messages for n in "12"]
    assert tables("".join(lines))[0]["loss"] == [1, 2]


def test_a_stamps_year_counts(tables):
    days = "20200228", "20200301", "20210301"
    (train,) = tables("".join(f"I{d} 00:00:00.0 7 a.cpp:1] Iteration 1, loss = 1\n" for d in days))
    assert train["Seconds"] == [0, 2 * 86400, 367 * 86400]


@pytest.mark.parametrize("command", ["parse_log log .", "plot log"])
def test_what_cannot_be_read_is_named_and_never_guessed(command, run):
    lost = "Iteration 9, loss = 1.#J\nTrain net output #0: loss = 7\nIteration 9, lr = 2e-\n"
    write("log", stamped(TODAY + lost))
    assert "log: left out lines 9, 10, 11," in run(command)
    last = read_log("log").records[-1]
    assert (last.iteration, last.outputs) == (5, {"loss": [2.5]})


def test_a_plot_shows_where_the_loss_was_not_finite():
    log = read_log(write("log", stamped(TODAY + "Iteration 50, loss = 1.#QNAN\n")))
    draw(figure := Figure(), {"log": log})
    (marks,) = figure.axes[0].collections
    assert (marks.get_label(), marks.get_offsets()[:, 0].tolist()) == ("train: not finite", [50])
    assert figure.axes[0].get_xlim()[1] >= 50
    assert figure.axes[0].get_ylim()[0] > 1
