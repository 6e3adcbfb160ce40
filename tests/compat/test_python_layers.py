import sys
import traceback
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from tests.support import assert_close, conv, inputs, layer, make_net, write

MODULE = """
import caffe
from pathlib import Path

Path("imported").touch()

def function(*args):
    Path("called").touch()

class Stranger:
    __init__ = function

class Faulty(caffe.Layer):
    def forward(self, bottom, top):
        raise KeyError("mine")

class Exp(caffe.Layer):
    def __init__(self):
        self.name = self.type = self.ops = self.public = self.learns = None

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        top[0].data[...] = 2.718281828 ** bottom[0].data

    def backward(self, top, propagate_down, bottom):
        bottom[0].diff[...] = top[0].diff * top[0].data
"""


@pytest.fixture(autouse=True)
def user_module(monkeypatch):
    monkeypatch.syspath_prepend(write("code/mine.py", MODULE).parent.absolute())
    yield
    for name in ("mine", "caffe"):
        sys.modules.pop(name, None)


def python(name, bottom="x", top="y", module="mine"):
    return layer("Python", bottom, top, f'python_param {{ module: "{module}" layer: "{name}" }}')


@pytest.mark.parametrize("top", ["y", "z"])
def test_it_equals_the_built_in_layer_between_in_place_neighbours(backend, top):
    results = []
    for middle in (python("Exp", "y", top), layer("Exp", "y", top)):
        caffe.set_random_seed(1)
        text = inputs(x=(2, 3, 5, 4)) + conv("x", "y", 4) + layer("TanH", "y", "y") + middle
        net = make_net(f"force_backward: true {text}{layer('Sigmoid', top, top)}")
        values = net.forward(x=np.random.RandomState(0).randn(2, 3, 5, 4))[top].copy()
        results.append((values, net.backward(**{top: values})["x"]))
    for found, expected in zip(*results, strict=True):
        assert_close(found, expected, 1e-5)


def test_its_exception_arrives_with_its_traceback():
    net = make_net(inputs(x=(1,)) + python("Faulty"))
    with pytest.raises(KeyError, match="mine") as caught:
        net.forward()
    assert traceback.extract_tb(caught.tb)[-1].line == 'raise KeyError("mine")'
    assert caught.value.__notes__ == ["in forward of layer 'y' (Python)"]


@pytest.mark.parametrize(
    ("module", "name", "message"),
    [
        ("mine", "function", "not a subclass"),
        ("mine", "Stranger", "not a subclass"),
        ("mine", "exp", "did you mean 'Exp'"),
        ("absent.layers", "Exp", "no module 'absent.layers'"),
        ("code/mine", "Exp", "not its path"),
        (".mine", "Exp", "not its path"),
        ("this", "Exp", "Python's own"),
        ("mine.__main__", "Exp", "a program"),
    ],
)
def test_a_prototxt_can_call_only_a_layer(module, name, message):
    with pytest.raises(caffe.CaffeError, match=message):
        make_net(inputs(x=(1,)) + python(name, module=module))
    assert not Path("called").exists()


def test_a_missing_dependency_is_not_taken_for_a_missing_module():
    write("code/mine.py", "import mi")
    with pytest.raises(ModuleNotFoundError, match="'mi'"):
        make_net(inputs(x=(1,)) + python("Exp"))


def test_check_imports_nothing():
    path = write("net.prototxt", inputs(x=(1,)) + python("Exp") + conv("y", "z", 2))
    report = caffe.check(path, shapes={"y": (1, 1, 4, 4)})
    assert not report.problems
    assert "mine.Exp is neither imported" in report.notes[0].message
    assert report.nets[0].layers[-1].tops == {"z": (1, 2, 2, 2)}
    assert not Path("imported").exists()
