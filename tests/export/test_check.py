"""The export's check of itself, and its refusals."""

from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.core import registry as layer_types
from pycaffe_lite.export import export_files, lowers, registry
from pycaffe_lite.export.registry import LOWERINGS
from pycaffe_lite.layer_types.activations import Elementwise
from tests.export.support import assert_exports_right, trained
from tests.support import conv, dense, inputs, layer, make_net, write

IMAGE = inputs(x=(2, 3, 5, 5))


def assert_refused(net, message, **options):
    with pytest.raises(caffe.CaffeError, match=message):
        caffe.export_onnx(net, "net.onnx", **options)
    assert not Path("net.onnx").exists()


@pytest.mark.parametrize(
    "wrong",
    [
        LOWERINGS["Sigmoid"],
        lambda g, layer, x: x,
        lambda g, layer, x: g.op("Log", x),
        lambda g, layer, x: g.op("Mul", g.op("Tanh", x), g.floats(1.001)),
    ],
)
def test_a_wrong_export_names_its_first_wrong_layer(monkeypatch, wrong):
    monkeypatch.setitem(LOWERINGS, "TanH", wrong)
    net = trained(IMAGE + conv("x", "a", 2) + layer("TanH", "a", "a") + dense("a", "c", 2))
    assert_refused(net, r"differs from the net by \S+, starting at layer 'tanh' \(TanH\)$")


@pytest.mark.parametrize("kind", ["Softmax", "Sigmoid", "ArgMax", "ReLU"])
def test_a_saturated_output_hides_nothing_and_raises_no_alarm(monkeypatch, kind):
    text = IMAGE + layer("TanH", "x", "a") + dense("a", "b", 3) + layer(kind, "b", "c")
    net = trained(text)
    net.params["b"][1].data[...] = [-60, -900, -900]
    caffe.export_onnx(net, "right.onnx")
    monkeypatch.setitem(LOWERINGS, "TanH", LOWERINGS["Sigmoid"])
    assert_refused(net, r"starting at layer 'a' \(TanH\)")


def test_a_sigmoid_near_zero_raises_no_alarm():
    net = trained(IMAGE + dense("x", "a", 1) + layer("Sigmoid", "a", "b"))
    net.params["a"][0].data[...] *= 0.01
    net.params["a"][1].data[...] = -15
    assert caffe.export_onnx(net, "net.onnx").error < 1e-4


def test_a_wrong_layer_is_not_excused_by_inputs_that_suit_it(monkeypatch):
    monkeypatch.setitem(LOWERINGS, "AbsVal", lambda g, layer, x: x)
    assert_refused(trained(IMAGE + layer("AbsVal", "x", "a") + layer("Log", "a", "b")), "AbsVal")


@pytest.mark.parametrize(("axis", "options"), [(0, {}), (2, {"dynamic": True})])
def test_each_dynamic_axis_is_checked_at_two_sizes(monkeypatch, axis, options):
    def fixed(g, layer, x):
        return g.op("Div", g.op("ReduceSum", x, g.int64([axis])), g.floats(x.shape[axis]))

    def less_its_mean(g, layer, x):
        error = g.op("Sub", fixed(g, layer, x), g.op("ReduceMean", x, axes=[axis]))
        return g.op("Add", g.op("Tanh", x), error)

    monkeypatch.setitem(LOWERINGS, "TanH", less_its_mean)
    assert_refused(trained(inputs(x=(1, 3, 5, 5)) + layer("TanH", "x", "y")), "differs", **options)


def test_a_net_for_pixels_gets_pixels():
    text = IMAGE + layer("Power", "x", "a", "power_param { shift: -128 }") + layer("ReLU", "a", "a")
    assert caffe.export_onnx(trained(text + layer("TanH", "a", "b")), "net.onnx").error < 1e-5


def test_a_comparison_of_nothing_is_no_pass(monkeypatch):
    dead = layer("Power", "x", "a", "power_param { shift: -999 }") + layer("ReLU", "a", "a")
    assert_refused(trained(IMAGE + dead + layer("TanH", "a", "b")), "nothing to compare")
    assert_refused(trained(IMAGE), "computes nothing")
    monkeypatch.setitem(
        registry.SAMPLERS, ("Filter", -1), lambda _, shapes, __: np.zeros(shapes[1])
    )
    net = trained(inputs(x=(4, 3), keep=(4,)) + layer("Filter", "x keep", "y"))
    assert_refused(net, "lists nothing")


def test_weights_must_be_there():
    norms = layer("BatchNorm", "a", "b") + layer("BatchNorm", "b", "c")
    assert_refused(make_net(IMAGE + conv("x", "a", 2) + norms), "'b' .*'c' .* never seen data")
    unfilled = layer("InnerProduct", "x", "a", "inner_product_param { num_output: 2 }")
    assert_refused(make_net(IMAGE + unfilled), r"'a' \(InnerProduct\) are all 0")
    (net := trained(IMAGE + conv("x", "a", 2))).params["a"][1].data[0] = np.inf
    assert_refused(net, r"'a' .* not finite")

    trained(IMAGE + conv("x", "a", 2)).save("a.caffemodel")
    write("longer.prototxt", IMAGE + conv("x", "a", 2) + dense("a", "b", 2))
    with pytest.raises(caffe.CaffeError, match="has no weights for 'b'"):
        export_files("longer.prototxt", "a.caffemodel", "net.onnx")
    export_files("longer.prototxt", "a.caffemodel", "net.onnx", outputs=["a"])


@pytest.mark.parametrize("settings", ["", "warp_param { gain: 2 }"])
def test_all_unsupported_layers_are_listed(settings):
    trained(IMAGE + conv("x", "a", 2)).save("a.caffemodel")
    python = layer("Python", "b", "c", 'python_param { module: "rpn" layer: "Proposal" }')
    write("odd.prototxt", IMAGE + conv("x", "a", 2) + layer("Warp", "a", "b", settings) + python)
    with pytest.raises(caffe.CaffeError, match=r"for layer 'b' \(Warp\), layer 'c' \(Python\)$"):
        export_files("odd.prototxt", "a.caffemodel", "net.onnx")


def test_an_offset_settles_a_crop_with_two_meanings():
    text = IMAGE + conv("x", "a", 2, "kernel_size: 3 pad: 3")
    with pytest.raises(caffe.CaffeError, match=r"from \(2, 2\)"):
        trained(text + layer("Crop", "a x", "y"))
    assert_exports_right(trained(text + layer("Crop", "a x", "y", "crop_param { offset: 0 }")))


def test_a_users_own_layer(monkeypatch):
    class Cube(Elementwise):
        def apply(self, x, y):
            y[...] = x**3

    monkeypatch.setitem(layer_types._MEANINGS, "Cube", {})
    layer_types.register("Cube")(Cube)
    net = trained(IMAGE + layer("Cube", "x", "y"))
    assert_refused(net, r"no ONNX form for layer 'y' \(Cube\)")
    monkeypatch.setitem(LOWERINGS, "Cube", lambda g, layer, x: None)
    assert_refused(net, "must return a Tensor")
    lowers("Cube")(lambda g, layer, x: g.op("Pow", x, g.floats(3)))
    assert assert_exports_right(net) == ["Pow"]


def test_a_python_layer_is_lowered_by_its_class(monkeypatch):
    source = """
import pycaffe_lite as caffe

class Double(caffe.Layer):
    def setup(self, bottom, top): pass
    def reshape(self, bottom, top): top[0].reshape(*bottom[0].shape)
    def forward(self, bottom, top): top[0].data[...] = 2 * bottom[0].data
"""
    monkeypatch.syspath_prepend(write("doubling.py", source).resolve().parent)
    monkeypatch.setitem(LOWERINGS, "doubling.Double", lambda g, layer, x: g.op("Add", x, x))
    settings = 'python_param { module: "doubling" layer: "Double" }'
    assert assert_exports_right(trained(IMAGE + layer("Python", "x", "y", settings))) == ["Add"]
