"""Python 2 under `run` and `train`.

Each .out file is what Python 2.7.18 printed for its script, with NumPy 1.11.3, SciPy 0.19.1 and
Pillow 6.2.2.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from pycaffe_lite.compat.python2.importing import execute, is_only_python2
from tests.support import ROOT, write

RECORDED = Path(__file__).with_name("python2")


def printed(source, capsys):
    execute(str(write("a.py", source)), {})
    return capsys.readouterr().out


@pytest.mark.parametrize("name", ["idioms", "arrays", "images"])
def test_a_script_prints_what_it_did_under_python_2(command, name):
    expected = (RECORDED / f"{name}.out").read_text()
    assert command("run", RECORDED / f"{name}.py2").stdout == expected


def test_a_script_that_python_3_can_read_is_translated_only_on_request(command):
    script = write("a.py", "print(7 / 2)")
    assert command("run", script).stdout == "3.5\n"
    assert command("run", "--python2", script).stdout == "3\n"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from __future__ import division\nx = 7\nx /= 2\nprint x, 1 / 2", "3.5 0.5\n"),
        ("from __future__ import print_function\nprint(7 / 2, 1, sep='-')", "3-1\n"),
        ("\ufeffif 1:\r\n\tprint 7 / 2\r\n        print 1", "3\n1\n"),
        ("print(7 / 2, end='')", "3.5"),
        ("print(f'{7 / 2}')", "3.5\n"),
    ],
)
def test_a_file_keeps_its_own_dialect(source, expected, capsys):
    assert printed(source, capsys) == expected


@pytest.mark.parametrize("source", ["print(1)", "print 1 +", "x = (", "print f'{1}'", "if 1:\nx"])
def test_a_mistake_is_not_taken_for_python_2(source):
    assert not is_only_python2(str(write("a.py", source)))


@pytest.mark.parametrize("mistake", ["x = = 1", "1 = x", "return"])
def test_a_syntax_error_names_its_line(mistake, capsys):
    with pytest.raises(SyntaxError) as caught:
        printed(f"def f((a, b)):\n  print a\n{mistake}\n", capsys)
    assert (caught.value.filename, caught.value.lineno) == ("a.py", 3)


def test_databases_take_text_for_keys(capsys):
    source = "import lmdb\nwith lmdb.open('db') as db, db.begin(write=True) as t:\n"
    source += "  t.put('%02d' % 1, b'x')\n  print t.get(b'01') == b'x'"
    assert printed(source, capsys) == "True\n"


def test_a_traceback_shows_the_users_own_lines(command):
    """Translation adds a line for the pair, and takes one from the print."""
    write("helper.py", "def f((a, b)):\n    c = a\n    print c, 1 / b\n")
    write("a.py", "import helper\nprint \\\n  'start'\nprint helper.f((1, 0))\n")
    error = command("run", "a.py", status=1).stderr
    assert '"a.py", line 4, in <module>\n    print helper.f((1, 0))\n' in error
    assert 'helper.py", line 3, in f\n    print c, 1 / b\n' in error


def test_the_projects_modules_are_translated_but_no_installed_ones(command, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))
    half = "half = 7 / 2\n"
    write("project/lib/rpn/__init__.py", "")
    write("project/lib/rpn/random.py", half)
    write("project/lib/rpn/near.py", "import random\nfrom random import half")
    write("project/lib/rpn/far.py", "from __future__ import absolute_import\nimport random")
    write("project/commands.py", half)
    write("env/site-packages/installed/__init__.py", half)
    write("target/vendored.py", half)
    write("target/vendored-1.dist-info/RECORD", "vendored.py,sha256=0,1\n")
    script = """
import multiprocessing, sys
sys.path += ['project/lib', 'env/site-packages', 'target']
import commands, installed, statistics, vendored
from rpn import far, near
def halve(x): return x / 2
print commands.half, near.half, near.random.half, far.random.__name__
print installed.half, vendored.half, statistics.median([3, 4])
print multiprocessing.Pool(1).map(halve, [7]) if sys.platform != 'win32' else [3]
"""
    write("project/a.py", script)
    before = set(Path("project").rglob("*"))
    assert command("run", "project/a.py").stdout == "3 3 3 random\n3.5 3.5 3.5\n[3]\n"
    assert set(Path("project").rglob("*")) == before
    assert not Path("cache").exists()


OLD_LAYER = """
import caffe, yaml
class Source(caffe.Layer):
    def setup(self, bottom, top):
        size = yaml.load(self.param_str_)['size'] / 2
        print 'size', size, {'TRAIN': 'learning'}[str(self.phase)], self.phase == caffe.TRAIN
        top[0].reshape(size)
    def forward(self, bottom, top):
        pass
"""
SOLVER = """
lr_policy: "fixed" max_iter: 1 snapshot_after_train: false
net_param { layer { name: "x" type: "Python" top: "x"
                    python_param { module: "old" layer: "Source" param_str: "'size': 7" } } }
"""


@pytest.mark.parametrize("words", [["train", "--solver", "solver.prototxt"], ["run", "a.py"]])
def test_an_old_layer_needs_the_flag_which_its_error_suggests(command, words):
    write("layers/old.py", OLD_LAYER)
    write("solver.prototxt", SOLVER)
    write("a.py", "import caffe\ncaffe.get_solver('solver.prototxt')")
    assert "use --python2" in command(*words, status=1, path="layers").stderr
    done = command(words[0], "--python2", *words[1:], path="layers")
    assert done.stdout == "size 3 learning True\n"


def test_without_fissix_the_extra_is_named():
    write("a.py", "print 1")
    program = "import sys; sys.modules['fissix'] = None; import pycaffe_lite.__main__"
    for flags, first in (([], "  File"), (["--python2"], "pycaffe-lite: error: ")):
        words = [sys.executable, "-c", program, "run", *flags, "a.py"]
        environment = {**os.environ, "PYTHONPATH": str(ROOT)}
        error = subprocess.run(words, capture_output=True, text=True, env=environment).stderr
        assert error.startswith(first)
        assert "`python2` extra" in error
