"""Names from users' files stay text: in a terminal, a spreadsheet, Graphviz and matplotlib."""

import csv
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import pytest

from tests.support import conv, data, dense, layer, make_net, needs_unix, write, write_digits

NAMES = {
    # In a prototxt, and as it must be shown.
    r"\033[2J\033]0;title\007": r"\x1b[2J\x1b]0;title\x07",
    r"a\rb\nc\302\233\342\200\256": r"a\rb\nc\x9b\u202e",
    "[/bold][red]:smile:{0}%s": "[/bold][red]:smile:{0}%s",
    "$a^$": "$a^$",
    "=1+1,;'": "=1+1,;'",
    r"<b>\"];x->y[&amp;\\N": r'<b>"];x->y[&amp;\N',
}
SOLVER = 'net: "net.prototxt" base_lr: 0.01 lr_policy: "fixed" max_iter: 3 display: 1 '
SOLVER += 'test_iter: 1 test_interval: 2 snapshot_prefix: "run" random_seed: 1'
WEIGHTS = "--model net.prototxt --weights run_iter_3.caffemodel"


@pytest.fixture(params=NAMES)
def shown(request):
    """Writes a net and its solver, with that name on the net, a layer and the blobs."""
    write_digits()
    text = 'name: "NAME" debug_info: true\n' + data() + conv("data", "NAME", 2)
    text += dense("NAME", "y", 3) + layer("SoftmaxWithLoss", "y label", "loss")
    text += layer("Accuracy", "y label", "NAME_")
    write("net.prototxt", text.replace("NAME", request.param))
    write("solver.prototxt", SOLVER)
    return NAMES[request.param]


def assert_is_text(output, shown):
    assert shown in output
    assert re.sub("[\n\t]", "", output).isprintable()


def test_in_the_output_of_commands(shown, run):
    for command in (
        "train --solver solver.prototxt",
        "check solver.prototxt",
        "time --model net.prototxt --iterations 1",
        f"test {WEIGHTS} --iterations 1",
        f"sparsity {WEIGHTS}",
        f"shrink {WEIGHTS} --output small",
    ):
        assert_is_text(run(command), shown)
    text = Path("net.prototxt").read_text().splitlines(keepends=True)
    write("net.prototxt", "".join(text[:3]))  # Dynamic axes are named after the output.
    assert_is_text(run(f"export {WEIGHTS} --output net.onnx --dynamic"), shown)
    write("net.prototxt", "".join(text).replace("kernel_size: 3", "kernel_size: 30"))
    assert_is_text(run("time --model net.prototxt", 1), shown)


@needs_unix("a pseudo-terminal")
@pytest.mark.parametrize("shown", ["[/bold][red]:smile:{0}%s"], indirect=True)
def test_above_the_progress_bar(shown):
    reader, terminal = os.openpty()
    command = [sys.executable, "-m", "pycaffe_lite", "train", "--solver=solver.prototxt"]
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "500"}
    with subprocess.Popen([*command, "--backend=numpy"], stderr=terminal, env=environment) as child:
        os.close(terminal)
        output = b""
        with suppress(OSError):  # The child has closed its end.
            while piece := os.read(reader, 2**16):
                output += piece
    os.close(reader)
    assert child.returncode == 0
    assert b"starting" in output
    assert f"Train net output #0: {shown}_ = " in output.decode()


def test_in_tables_and_plots_of_a_log(shown, run):
    write("log", run("train --solver solver.prototxt"))
    run("parse_log log .")
    header, *rows = csv.reader(Path("log.test").read_text().splitlines())
    quote = "" if shown[0].isalpha() else "'"
    assert set(header[3:]) == {f"{quote}{shown}_", "loss"}
    assert {len(row) for row in rows} == {5}
    assert f"test {shown}_" in texts_drawn(run, "plot log --output picture.svg")


def test_in_graphviz(shown, run):
    run("draw net.prototxt net.dot")
    escaped = shown.replace("\\", "\\\\").replace("&", "&amp;").replace('"', "&quot;")
    assert_is_text(source := Path("net.dot").read_text(), f'blob2 [label="{escaped}"')
    assert re.sub('"[^"]*"', "", source).count("->") == 12


def test_a_files_name_in_a_histogram(run):
    make_net(layer("Parameter", "", "w", "parameter_param { shape { dim: [1, 1] } }")).save("$a^$")
    command = "sparsity --model net.prototxt --weights '$a^$' --plot picture.svg"
    assert [text for text in texts_drawn(run, command) if "$" in text] == ["$a^$"]


def test_a_name_may_look_like_a_value_and_a_logarithmic_axis_has_plain_ticks(run):
    lines = ["Iteration 0, loss = 100", "Train net output #0: a = 5 = 7 (* 2 = 14 loss)"]
    lines += ["Iteration 1, loss = 0.001"]
    write("log", "".join(f"I0101 00:00:00.0 1 solver.cpp:1] {line}\n" for line in lines))
    run("parse_log log .")
    header, row = csv.reader(Path("log.train").read_text().splitlines())
    assert (header[3:], row[3:]) == (["a = 5"], ["7.0"])
    texts = texts_drawn(run, "plot log --output picture.svg")
    assert "100" in texts
    assert "$" not in "".join(texts)


def texts_drawn(run, command):
    with matplotlib.rc_context({"svg.fonttype": "none", "axes.formatter.use_mathtext": True}):
        run(command)
    return [text.text for text in ElementTree.parse("picture.svg").iterfind(".//{*}text")]
