"""parse_log and plot."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from pycaffe_lite.cli.commands.plot import draw
from pycaffe_lite.training_log import read_log
from tests.parity.cases.solvers import NET
from tests.support import write, write_digits

LOG = """\
Log file created at: 2016/12/31 23:59:00
I1231 23:59:01.000000  7 net.cpp:1] Creating Layer Iteration 3, loss = 1
I1231 23:59:58.500000  7 solver.cpp:1] Solving N
I1231 23:59:59.000000  7 solver.cpp:1] Iteration 0, Testing net (#0)
I1231 23:59:59.000000  7 solver.cpp:1]     Test net output #0: accuracy = 0.25
I1231 23:59:59.000000  7 solver.cpp:1]     Test net output #1: loss = 2 (* 0.5 = 1 loss)
I1231 23:59:59.100000  7 solver.cpp:1] Iteration 0, Testing net (#1)
I1231 23:59:59.100000  7 solver.cpp:1]     Test net output #0: accuracy = 0.5
I1231 23:59:59.500000  7 solver.cpp:1] Iteration 0 (-nan iter/s, 0s/5 iters), loss = 3
I1231 23:59:59.500000  7 solver.cpp:1]     Train net output #0: =$a_$ = 1e-05
I1231 23:59:59.500000  7 solver.cpp:1]     Train net output #1: two words = 1
I1231 23:59:59.500000  7 solver.cpp:1]     Train net output #2: two words = -2
I1231 23:59:59.500000  7 sgd_solver.cpp:1] Iteration 0, lr = 0.1

I0101 00:00:01.500000  7 solver.cpp:1] Iteration 5, loss = 2
I0101 00:00:01.500000  7 solver.cpp:1]     Train net output #0: =$a_$ = -nan
I0101 00:00:01.500000  7 sgd_solver.cpp:1] Iteration 5, lr = 0.01
I0101 00:00:02.500000  7 solver.cpp:1] Iteration 7, loss = 1.5
I0101 00:00:02.500000  7 solver.cpp:1] Iteration 7, Testing net (#0)
I0101 00:00:02.500000  7 solver.cpp:1]     Test net output #0: accuracy = 0.75
I0101 00:00:02.5"""


@pytest.mark.parametrize("text", [LOG, "\ufeff" + LOG.replace("\n", "\r\n")])
def test_parse_log(text, run):
    write("logs/a.log", text)
    printed = run("parse_log logs/a.log out --verbose --delimiter ';'")
    assert f"Wrote {Path('out/a.log.test')}" in printed
    assert Path("out/a.log.train").read_text().splitlines() == [
        "NumIters;Seconds;LearningRate;'=$a_$;two words[0];two words[1]",
        "0;1.0;0.1;1e-05;1.0;-2.0",
        "5;3.0;0.01;nan;;",
    ]
    assert Path("out/a.log.test").read_text().splitlines() == [
        "NumIters;Seconds;LearningRate;accuracy;loss;accuracy (#1)",
        "0;0.5;0.1;0.25;2.0;0.5",
        "7;4.0;0.01;0.75;;",
    ]


def test_our_log_gives_the_tables_that_caffes_does(run, real_caffe):
    write_digits()
    write("net", NET)
    policy = 'base_lr: 0.1 lr_policy: "step" stepsize: 2 gamma: 0.5 random_seed: 1'
    write("solver", f'net: "net" {policy} max_iter: 6 display: 2 test_iter: 1 test_interval: 3')
    write("ours", run("train -solver solver"))
    write("theirs", real_caffe.run("caffe", "train", "-solver", "solver"))
    run("parse_log ours .")
    run("parse_log theirs .")
    for kind, rates in {"train": [0.1, 0.05, 0.025], "test": [0.1, 0.05, 0.025]}.items():
        ours, theirs = (
            list(csv.reader(Path(f"{log}.{kind}").read_text().splitlines()))
            for log in ("ours", "theirs")
        )
        assert ours[0] == theirs[0]
        ours, theirs = (np.delete(np.float64(rows[1:]), 1, axis=1) for rows in (ours, theirs))
        np.testing.assert_allclose(ours, theirs, rtol=1e-4)
        assert theirs[:, 1].tolist() == rates


def test_plot_draws_each_curve_in_its_panel():
    draw(figure := Figure(), {"a": read_log(write("a", LOG))})
    curves = {
        (axes.get_ylabel(), line.get_label()): line.get_xydata().tolist()
        for axes in figure.axes
        for line in axes.lines
    }
    assert curves["loss", "train"] == [[0, 3], [5, 2], [7, 1.5]]
    assert curves["loss", "test"] == [[0, 1]]
    assert curves["accuracy", "test"] == [[0, 0.25], [7, 0.75]]
    assert curves["accuracy", "test #1"] == [[0, 0.5]]
    assert curves["learning rate", "train"] == [[0, 0.1], [5, 0.01]]


def test_plot_writes_a_picture_or_says_why_not(run, monkeypatch):
    write("a", LOG)
    write("b.svg", LOG)
    run("plot a b.svg")
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    assert "is also an input" in run("plot a b.svg --output b.svg", 1)
    assert "extension is 'txt'" in run("plot a --output a.txt", 1)
    assert "a.png is not a training log" in run("plot a.png", 1)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "`plot` extra" in run("plot a", 1)


def test_the_log_reader_needs_no_import_of_its_own():
    script = "import pycaffe_lite; pycaffe_lite.training_log.read_log"
    subprocess.run([sys.executable, "-c", script], check=True)
