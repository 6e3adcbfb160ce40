"""Whole programs: pycaffe scripts under both Caffes, our examples, and `run` itself."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.support import ROOT, assert_close, write

SCRIPTS = Path(__file__).with_name("scripts")


def write_images():
    pixels = np.random.RandomState(0).randint(0, 256, (13, 11, 4)).astype(np.uint8)
    for name, image in (("gray", pixels[..., 0]), ("rgb", pixels[..., :3]), ("rgba", pixels)):
        cv2.imwrite(f"{name}.png", image)


@pytest.mark.parametrize(
    "name", ["nets", "params", "writes", "solvers", "python_layers", "specs", "images"]
)
def test_a_script_sees_the_same_as_under_real_caffe(real_caffe, command, name):
    write_images()
    real_caffe.run("python", "-B", SCRIPTS / f"{name}.py", "theirs.npz", GLOG_minloglevel="2")
    done = command("run", SCRIPTS / f"{name}.py", "ours.npz")
    assert done.stdout + done.stderr == ""
    with np.load("theirs.npz") as theirs, np.load("ours.npz") as ours:
        assert sorted(ours) == sorted(theirs) != []
        for key, expected in theirs.items():
            assert ours[key].dtype == expected.dtype, key
            if expected.dtype.kind == "f":
                assert_close(ours[key], expected, 1e-5, key)
            else:
                assert ours[key].tolist() == expected.tolist(), key


@pytest.mark.parametrize(
    ("name", "least"), [("fine_tune", 0.85), ("python_layer", 0.85), ("fully_convolutional", 1)]
)
def test_an_example_reaches_its_figure(command, name, least):
    last_word = command("run", ROOT / "examples" / f"{name}.py").stdout.split()[-1]
    assert float(last_word.removesuffix("%")) >= 100 * least


def test_a_script_gets_its_own_arguments_folder_and_exit_code(command):
    write("job/neighbour.py", "import numpy\nkind = numpy.float")
    write("job/a.py", "import sys, neighbour\nprint(__name__, sys.argv, neighbour.kind)\nexit(3)")
    words = ["-gpu", "0", "--log", "--", "--help", "-v", "", "-weights", "--flagfile=x"]
    done = command("run", "job/a.py", *words, status=3)
    assert done.stdout == f"__main__ {['job/a.py', *words]} {float}\n"


def test_a_failing_script_shows_its_own_traceback(command):
    write("a.py", "import caffe\ncaffe.Net('absent', caffe.TEST)")
    lines = command("run", "a.py", status=1).stderr.splitlines()
    assert lines[lines.index('  File "a.py", line 2, in <module>') - 1].startswith("Traceback")
    assert "cannot read absent" in lines[-1]
    assert command("run", "b.py", status=1).stderr.startswith("pycaffe-lite: error: cannot read")


def test_each_module_exists_once_under_all_its_names_and_in_workers(command):
    script = """
import caffe.draw, caffe.coord_map, caffe.proto.caffe_pb2 as pb, multiprocessing
import pycaffe_lite.draw, pycaffe_lite.io, pycaffe_lite.layer_types.pooling
from caffe._caffe import Net
from caffe.net_spec import layers
from pycaffe_lite import layers as L
from pycaffe_lite.proto import caffe_pb2
from pycaffe_lite.compat import draw

assert caffe is pycaffe_lite and caffe.draw is draw and pb is caffe_pb2 and Net is caffe.Net
try:
    import caffe.layers
except ImportError:
    assert L is layers is caffe.layers
    if __name__ == "__main__":
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply_async(str, [pb.Datum(label=4)]).get(60))
"""
    assert command("run", write("a.py", script)).stdout.strip() == "label: 4"


TRAINING = """
layer { name: "x" type: "Python" top: "x" python_param { module: "own_layers" layer: "Source" } }
layer { name: "y" type: "Python" bottom: "x" top: "y" loss_weight: 1
        python_param { module: "own_layers" layer: "SquareLoss" } }
"""


def write_training(folder):
    settings = 'lr_policy: "fixed" max_iter: 2 display: 1 snapshot_after_train: false'
    return write(f"{folder}/solver.prototxt", f"net_param {{ {TRAINING} }} {settings}")


def test_train_takes_python_layers_from_the_module_path_alone(command):
    solver = write_training("model")
    write("model/own_layers.py", (SCRIPTS / "own_layers.py").read_text())
    assert "PYTHONPATH" in command("train", "--solver", solver, status=1).stderr
    assert "Optimization Done" in command("train", "--solver", solver, path="model").stderr


@pytest.mark.parametrize(("flags", "call"), [(["--log"], ""), ([], "caffe.init_log()")])
def test_training_is_logged_on_request(command, flags, call):
    script = f"import caffe\n{call}\ncaffe.get_solver('{write_training('.')}').step(1)\n"
    script += "caffe.log('heard')\ncaffe.init_log(2)\ncaffe.log('muted')"
    log = command("run", *flags, write("a.py", script), path=str(SCRIPTS)).stderr
    assert "Iteration 0, lr = 0" in log
    assert log.endswith("] heard\n")
