import numpy as np
import onnx
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.core.random import STREAM
from pycaffe_lite.data import mnist
from pycaffe_lite.export.verify import open_session
from tests.export.support import assert_exports_right, trained
from tests.support import ROOT, assert_close, conv, dense, inputs, layer, make_net

NORM = layer("BatchNorm", "a", "a") + layer("Scale", "a", "a", "scale_param { bias_term: true }")
IMAGE = inputs(x=(2, 3, 5, 5))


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


def test_a_layer_that_loading_passed_over_is_refused_until_it_is_set():
    body = inputs(x=(2, 3)) + dense("x", "a", 2)
    make_net(body).save("body")
    net = make_net(body + dense("a", "head", 2), weights="body")
    with pytest.raises(caffe.CaffeError, match="had nothing for 'head'"):
        caffe.export_onnx(net, "net.onnx")
    assert list(caffe.export_onnx(net, "net.onnx", outputs=["a"]).outputs) == ["a"]
    net.params["head"][1].data[...] += 1
    assert list(caffe.export_onnx(net, "net.onnx").outputs) == ["head"]
