"""A default export in OpenCV 5 gives what the Caffe files give in OpenCV 4."""

import cv2
import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
from pycaffe_lite.export import export_files
from pycaffe_lite.export.registry import LOWERINGS
from tests.export.support import assert_file_matches, run, trained
from tests.support import assert_close, conv, dense, inputs, layer

IMAGE = inputs(data=(1, 3, 8, 8))
HEADS = conv("data", "a", 2) + conv("data", "m", 3) + conv("data", "z", 4)
POOL = layer("Pooling", "data", "p", "pooling_param { kernel_size: 2 stride: 2 }")


def assert_ports(opencv4, model, weights, shape):
    assert main(["export", f"--model={model}", f"--weights={weights}", "--output=net.onnx"]) == 0
    image = np.random.default_rng(0).random(shape, np.float32)
    (expected,) = opencv4.run(model, weights, {"data": image}, [])
    net = cv2.dnn.readNetFromONNX("net.onnx")
    own = caffe.Net(model, caffe.TEST).blobs["data"].shape
    for each in (np.zeros(own, np.float32), image):  # As in a pyramid, one net gets both sizes.
        net.setInput(each)
        found = net.forward()
    assert_close(found, expected, 1e-4)


@pytest.mark.parametrize(
    "text",
    [
        HEADS,
        HEADS + layer("TanH", "m", "m"),
        HEADS + layer("Slice", "z", "y x", "slice_param { slice_point: 1 }"),
        HEADS + "".join(layer("Silence", top, "", name=f"no_{top}") for top in "azm"),
    ],
)
def test_a_bare_forward_gives_the_same_blob(text, opencv4):
    trained(IMAGE + text).save("weights")
    assert_ports(opencv4, "net.prototxt", "weights", (1, 3, 8, 8))


@pytest.mark.parametrize(("stage", "size"), [("det1", (101, 77)), ("det2", (23, 23))])
def test_mtcnn_at_other_sizes(stage, size, opencv4, zoo):
    model, weights = (zoo / f"mtcnn/{stage}.{end}" for end in ("prototxt", "caffemodel"))
    assert_ports(opencv4, model, weights, (1, 3, *size))


@pytest.mark.parametrize(
    ("options", "dims"),
    [
        ({}, ("batch", 3, "height", "width")),
        ({"shapes": {"data": (1, 3, 6, 4)}}, ("batch", 3, 6, 4)),
        ({"fixed_batch": True}, (1, 3, 8, 8)),
        ({"dynamic": False}, ("batch", 3, 8, 8)),
        ({"dynamic": True, "fixed_batch": True}, (1, 3, "height", "width")),
        ({"mean": np.ones((3, 8, 8))}, ("batch", 3, 8, 8)),
    ],
)
def test_sizes_are_free_unless_an_option_fixes_them(options, dims):
    trained(IMAGE + POOL + conv("p", "y", 2, "kernel_size: 1")).save("weights")
    assert export_files("net.prototxt", "weights", "net.onnx", **options).inputs == {"data": dims}


@pytest.mark.parametrize(
    ("own", "text", "dims", "other"),
    [
        ((1, 3, 8), conv("data", "y", 2), (3, "length"), (3, 13)),
        ((1, 2, 4, 4, 4), conv("data", "y", 2), (2, "depth", "height", "width"), (2, 3, 5, 7)),
        (
            (1, 3, 8, 8),
            POOL + layer("Scale", "p", "y", "scale_param { axis: 2 }"),
            (3, 8, "width"),
            (3, 8, 13),
        ),
    ],
)
def test_each_side_that_the_net_lets_vary_is_free(own, text, dims, other):
    net = trained(inputs(data=own) + text)
    assert caffe.export_onnx(net, "net.onnx").inputs == {"data": ("batch", *dims)}
    assert_file_matches(net, run(net, data=(2, *other)))


def test_a_lowering_for_one_size_keeps_the_size_fixed_and_says_so(monkeypatch, capsys):
    def tanh(g, layer, x):
        return g.reshape(g.op("Tanh", x), [-1, *x.shape[1:]])

    monkeypatch.setitem(LOWERINGS, "TanH", tanh)
    (net := trained(IMAGE + conv("data", "a", 2) + layer("TanH", "a", "y"))).save("weights")
    assert main(["export", "--model=net.prototxt", "--weights=weights", "--output=net.onnx"]) == 0
    printed = capsys.readouterr().out
    assert "'data': batch x 3 x 8 x 8" in printed and "takes no other height or width" in printed
    assert_file_matches(net, run(net))
    assert not caffe.export_onnx(trained(IMAGE + dense("data", "y", 2)), "net.onnx").fixed_because
