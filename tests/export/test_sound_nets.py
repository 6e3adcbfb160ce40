"""Sound nets that look like those which export refuses."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.core.random import STREAM
from tests.export.support import assert_exports_right, assert_file_matches, run, trained
from tests.support import conv, inputs, layer, make_net, write

BODY = inputs(x=(1, 3, 6, 6)) + conv("x", "a", 2)


@pytest.mark.parametrize(("outputs", "given"), [(None, "b"), (["b"], "b"), (["a"], "a")])
def test_a_net_that_ends_in_silence(outputs, given):
    net = trained(BODY + conv("a", "b", 2) + layer("Silence", "b x", ""))
    assert list(caffe.export_onnx(net, "net.onnx", outputs=outputs).outputs) == [given]
    assert_file_matches(net, run(net))


def test_silence_hides_a_blob_from_a_net_with_other_outputs():
    net = trained(BODY + layer("Slice", "a", "b c") + layer("Silence", "c", ""))
    assert list(caffe.export_onnx(net, "net.onnx").outputs) == ["b"]


def with_unloaded(head):
    trained(BODY).save("body")
    return make_net(BODY + head, caffe.TEST, weights="body")


def filtering(filler):
    settings = f"num_output: 2 kernel_size: 2 weight_filler {{ {filler} }}"
    return layer("Convolution", "a", "y", f"convolution_param {{ {settings} }}")


@pytest.mark.parametrize(
    ("head", "value"),
    [
        (layer("Scale", "a", "y", "scale_param { filler { value: 2.606 } }"), 2.606),
        (layer("PReLU", "a", "y"), 0.25),
        (filtering('type: "bilinear"'), 0.25),
        (filtering("value: 0"), 0),
    ],
)
def test_a_layer_set_by_hand_to_its_fillers_value(head, value):
    net = with_unloaded(head)
    with pytest.raises(caffe.CaffeError, match="had nothing for 'y'"):
        caffe.export_onnx(net, "net.onnx")
    net.params["y"][0].data[...] = value
    assert_exports_right(net)


@pytest.mark.parametrize(
    ("head", "message"),
    [
        (conv("a", "y", 2), "had nothing for 'y'"),
        (layer("InnerProduct", "a", "y", "inner_product_param { num_output: 2 }"), "all 0"),
    ],
)
def test_looking_at_random_or_blank_weights_does_not_set_them(head, message):
    net = with_unloaded(head)
    assert len(net.params["y"][0].data) == 2
    with pytest.raises(caffe.CaffeError, match=message):
        caffe.export_onnx(net, "net.onnx")


def test_a_branch_that_pruning_has_emptied():
    net = trained(BODY + conv("x", "b", 2) + layer("Eltwise", "a b", "y"))
    net.params["b"][0].data[...] = 0
    assert_exports_right(net)


def test_zeros_that_a_file_gave():
    unfilled = layer("Convolution", "x", "b", "convolution_param { num_output: 2 kernel_size: 3 }")
    make_net(text := BODY + unfilled + layer("Eltwise", "a b", "y")).save("weights")
    assert_exports_right(make_net(text, caffe.TEST, weights="weights"))


CUBE = """
import caffe
from pycaffe_lite.export import lowers

class Cube(caffe.Layer):
    def reshape(self, bottom, top): top[0].reshape(*bottom[0].shape)
    def forward(self, bottom, top): top[0].data[...] = bottom[0].data ** 3

@lowers("cubing.Cube")
def cube(g, layer, x): return g.op("Pow", x, g.floats(3))
"""


def test_the_command_finds_the_lowering_in_a_python_layers_module():
    (net := trained(BODY)).save("weights")
    python = layer("Python", "a", "y", 'python_param { module: "cubing" layer: "Cube" }')
    write("cubed", BODY + python)
    write("cubing.py", CUBE)
    flags = ["--model=cubed", "--weights=weights", "--output=net.onnx"]
    subprocess.run([sys.executable, "-m", "pycaffe_lite", "export", *flags], check=True)
    cubed = trained(BODY + layer("Power", "a", "y", "power_param { power: 3 }"))
    assert np.array_equal(cubed.params["a"][0].data, net.params["a"][0].data)
    assert_file_matches(cubed, run(cubed))


def test_a_module_that_cannot_be_imported_is_named_as_the_cause(monkeypatch):
    trained(BODY).save("weights")
    monkeypatch.syspath_prepend(write("aged.py", "print 'hello'").resolve().parent)
    write("net", BODY + layer("Python", "a", "y", 'python_param { module: "aged" layer: "L" }'))
    with pytest.raises(caffe.CaffeError, match=r"cannot import aged\.L: Missing parentheses"):
        caffe.export.export_files("net", "weights", "net.onnx")


def test_exports_in_threads_share_nothing():
    net = trained(BODY + layer("Dropout", "a", "a") + conv("a", "y", 2))
    stream, paths = STREAM.save(), [Path(f"{n}.onnx") for n in range(4)]
    caffe.export_onnx(net, "alone.onnx")
    with ThreadPoolExecutor(len(paths)) as pool:
        list(pool.map(lambda path: caffe.export_onnx(net, path), paths))
    assert {path.read_bytes() for path in paths} == {Path("alone.onnx").read_bytes()}
    assert STREAM.save() == stream


def test_a_softmax_stands_for_the_scores_that_an_accuracy_judges():
    head = layer("Softmax", "a", "prob") + layer("Accuracy", "a label", "accuracy")
    net = make_net(inputs(x=(1, 3, 6, 6), label=(1, 4, 4)) + conv("x", "a", 2) + head, caffe.TEST)
    assert list(caffe.export_onnx(net, "net.onnx").outputs) == ["prob"]
