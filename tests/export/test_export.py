from pathlib import Path

import numpy as np
import onnx
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.core.random import STREAM
from pycaffe_lite.data import mnist
from pycaffe_lite.export.registry import LOWERINGS
from pycaffe_lite.export.verify import open_session
from tests.parity.cases import layers
from tests.parity.families import Family
from tests.support import ROOT, assert_close, conv, dense, inputs, layer, make_net

NORM = layer("BatchNorm", "a", "a") + layer("Scale", "a", "a", "scale_param { bias_term: true }")
IMAGE = inputs(x=(2, 3, 5, 5))


def trained(text):
    net, random = make_net(text, caffe.TEST), np.random.RandomState(0)
    for kind, blob in ((each.type, blob) for each in net.layers for blob in each.blobs):
        blob.data[...] = random.uniform(0.5 if kind == "BatchNorm" else -1, 1, blob.shape)
    return net


def assert_exports_right(net):
    """Checks the saved file afresh, and returns its operators."""
    caffe.export_onnx(net, "net.onnx")
    session, random = open_session("net.onnx"), np.random.default_rng(1)
    feed = {name: random.standard_normal(net.blobs[name].shape, np.float32) for name in net.inputs}
    net.forward(**feed)
    results = session.run(None, {given.name: feed[given.name] for given in session.get_inputs()})
    for output, found in zip(session.get_outputs(), results, strict=True):
        assert_close(found, net.blobs[output.name].data, 1e-5, output.name)
    return [node.op_type for node in onnx.load("net.onnx").graph.node]


@pytest.mark.parametrize(
    "make",
    [
        *(layers.convolution, layers.convolution_past_the_edge, layers.pooling),
        *(layers.inner_product, layers.relu, layers.sigmoid, layers.tanh, layers.dropout),
        *(layers.batch_norm, layers.scale, layers.softmax, layers.split),
    ],
    ids=lambda make: make.__name__,
)
def test_each_layer(make):
    for case in Family(layers, make).cases(40):
        text = case["net"].replace('top: "mask"', "").replace("use_global_stats: false", "")
        text = text.replace('bottom: "x" top: "x"', 'bottom: "x" top: "y"')
        assert assert_exports_right(trained(text)), text


@pytest.mark.parametrize(
    ("text", "operators"),
    [
        (conv("x", "a", 4) + NORM, ["Conv"]),
        (conv("x", "a", 6, "kernel_size: 3 pad: 1 group: 3 bias_term: false") + NORM, ["Conv"]),
        (dense("x", "a", 4) + layer("Dropout", "a", "a") + NORM, ["Flatten", "Gemm"]),
        (conv("x", "a", 4) + layer("BatchNorm", "a", "b") + layer("Scale", "b", "c"), ["Conv"]),
        (
            conv("x", "a", 4) + layer("ReLU", "a", "a") + NORM,
            ["Conv", "Relu", "BatchNormalization"],
        ),
        (
            conv("x", "a", 4) + layer("BatchNorm", "a", "b") + layer("TanH", "a", "c"),
            ["Conv", "BatchNormalization", "Tanh"],
        ),
        (conv("x", "a", 4) + layer("Scale", "a", "a", "scale_param { axis: 2 }"), ["Conv", "Mul"]),
        (
            layer("ReLU", "x", "x")
            + conv("x", "b", 3, settings='param { name: "w" }')
            + layer("Scale", "b", "b")
            + conv("b", "c", 3, settings='param { name: "w" }'),
            ["Relu", "Conv", "Conv"],
        ),
    ],
)
def test_folding_happens_where_it_is_exact(text, operators):
    assert assert_exports_right(trained(IMAGE + text)) == operators


def test_lenet_bn_from_its_training_net():
    train, test = mnist.read_folder(mnist.SAMPLE)
    for digits, path in zip((train, test), mnist.database_paths("data/mnist"), strict=True):
        mnist.write_database(digits, path)
    caffe.set_random_seed(0)
    solver = caffe.get_solver(ROOT / "models/lenet_bn/lenet_bn_solver.prototxt")
    solver.step(50)
    stream = STREAM.save()
    report = caffe.export_onnx(solver.net, "train.onnx")
    assert STREAM.save() == stream
    assert (report.inputs, report.outputs) == (
        {"data": ("batch", 1, 28, 28)},
        {"prob": ("batch", 10)},
    )
    assert report.preprocessing == {"data": "scale: 0.00390625"}

    deploy = caffe.Net(ROOT / "models/lenet_bn/lenet_bn_deploy.prototxt", caffe.TEST)
    deploy.share_with(solver.net)
    assert set(assert_exports_right(deploy)) == {
        "Conv",
        "MaxPool",
        "Flatten",
        "Gemm",
        "Relu",
        "Softmax",
    }

    assert solver.test_nets[0].forward()["accuracy"] > 0.8
    images, scores = (solver.test_nets[0].blobs[name].data for name in ("data", "ip2"))
    expected = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    for session in map(open_session, ("train.onnx", "net.onnx")):
        assert_close(session.run(None, {"data": images})[0], expected, 1e-5)
        assert_close(session.run(None, {"data": images[7:8]})[0], expected[7:8], 1e-5)

    model = onnx.load("net.onnx")
    assert (model.ir_version, model.opset_import[0].version) == (8, 17)
    assert {"conv1", "pool1", "ip1", "ip2"} <= {node.output[0] for node in model.graph.node}


def test_a_regression_keeps_its_prediction_and_loses_its_target():
    text = inputs(x=(2, 3), t=(2, 1)) + dense("x", "y", 1) + layer("EuclideanLoss", "y t", "loss")
    report = caffe.export_onnx(trained(text), "net.onnx")
    assert (report.inputs, report.outputs) == ({"x": ("batch", 3)}, {"y": ("batch", 1)})


def test_the_batch_stays_fixed_if_the_weights_depend_on_it():
    net = trained(inputs(x=(2, 3)) + layer("Scale", "x", "y", "scale_param { axis: 0 }"))
    assert caffe.export_onnx(net, "net.onnx").inputs == {"x": (2, 3)}


def test_a_wrong_export_names_its_first_wrong_layer_and_is_not_saved(monkeypatch):
    monkeypatch.setitem(LOWERINGS, "TanH", LOWERINGS["Sigmoid"])
    net = trained(IMAGE + conv("x", "a", 2) + layer("TanH", "a", "b") + dense("b", "c", 2))
    with pytest.raises(caffe.CaffeError, match=r"differs from the net by .* layer 'b' \(TanH\)"):
        caffe.export_onnx(net, "net.onnx")
    assert not Path("net.onnx").exists()


def test_refusals():
    with pytest.raises(caffe.CaffeError, match=r"'batchnorm' .* never seen data"):
        caffe.export_onnx(make_net(IMAGE + conv("x", "a", 2) + NORM), "net.onnx")
    (net := trained(IMAGE + conv("x", "a", 2))).params["a"][1].data[0] = np.inf
    with pytest.raises(caffe.CaffeError, match=r"'a' .* not finite"):
        caffe.export_onnx(net, "net.onnx")
    with pytest.raises(caffe.CaffeError, match="computes nothing"):
        caffe.export_onnx(make_net(IMAGE), "net.onnx")
