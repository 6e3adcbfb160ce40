"""Shorthand for exporting nets and running their files."""

import cv2
import numpy as np
import onnx

import pycaffe_lite as caffe
from pycaffe_lite.export.verify import open_session
from tests.parity.probes import draw
from tests.support import assert_close, make_net


def trained(text):
    net, random = make_net(text, caffe.TEST), np.random.RandomState(0)
    for kind, blob in ((each.type, blob) for each in net.layers for blob in each.blobs):
        blob.data[...] = random.uniform(0.5 if kind == "BatchNorm" else -1, 1, blob.shape)
    return net


def run(net, recipes=None, **shapes):
    """Runs the net on random inputs, at new shapes if any are given. Returns the inputs."""
    random, feed = np.random.RandomState(1), {}
    for name in net.inputs:
        blob = net.blobs[name]
        blob.reshape(*shapes.get(name, blob.shape))
        feed[name] = np.array(draw(random, (recipes or {}).get(name, "normal"), blob.shape), "f")
    net.forward(**feed)
    return feed


def assert_file_matches(net, feed):
    session = open_session("net.onnx")
    results = session.run(None, {given.name: feed[given.name] for given in session.get_inputs()})
    for output, found in zip(session.get_outputs(), results, strict=True):
        assert_close(found, net.blobs[output.name].data, 1e-5, output.name)


def assert_exports_right(net, **options):
    """Checks the saved file afresh, and returns its operators."""
    caffe.export_onnx(net, "net.onnx", **options)
    assert_file_matches(net, run(net))
    return [node.op_type for node in onnx.load("net.onnx").graph.node]


def run_in_opencv(path, feed, outputs):
    net = cv2.dnn.readNetFromONNX(path)
    for name, values in feed.items():
        net.setInput(values, name)
    return net.forward(list(outputs))
