"""What Caffe 1.0 lacks, refuses or gets wrong, so that it cannot be the judge."""

import pickle
import signal
from pathlib import Path

import cv2
import numpy as np
import pytest
from google.protobuf import descriptor_pool

import pycaffe_lite as caffe
from pycaffe_lite import layers as L
from pycaffe_lite.cli.main import main
from pycaffe_lite.compat import coord_map, draw
from tests.support import assert_close, conv, dense, inputs, layer, make_net, make_solver, write

REGRESSION = inputs(x=(2, 3), t=(2, 1)) + dense("x", "y", 1) + layer("EuclideanLoss", "y t", "loss")


def test_updates_by_hand_follow_the_rate():
    policy = 'lr_policy: "multistep" stepvalue: [1, 1] gamma: 0.5 base_lr: 1'
    solver = make_solver(REGRESSION, policy)
    bias, rates = solver.net.params["y"][1], []
    bias.data[...] = 0
    for base_lr in (1, 1, 8):
        solver.param.base_lr, bias.diff[...] = base_lr, 1
        rates += [solver.lr, solver.lr]
        solver.apply_update()
    assert (rates, bias.data[0], solver.iter) == ([1, 1, 0.5, 0.5, 2, 2], -3.5, 3)
    bias.reshape(99)
    with pytest.raises(caffe.CaffeError, match="reshaped"):
        solver.apply_update()


def test_a_solver_class_must_agree_with_its_file():
    solver = make_solver(REGRESSION, 'lr_policy: "fixed" solver_type: ADAM')
    assert type(solver) is caffe.AdamSolver
    with pytest.raises(caffe.CaffeError, match="'Adam', which SGDSolver does not run"):
        caffe.SGDSolver(Path("solver.prototxt"))


def test_training_goes_on_after_ctrl_c_or_a_requested_stop():
    solver = make_solver(REGRESSION, 'lr_policy: "fixed"')
    stops = {5: solver.request_stop, 2: lambda: signal.raise_signal(signal.SIGINT)}
    solver.add_callback(lambda: stops.pop(solver.iter, int)(), int)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        solver.step(9)
    signal.signal(signal.SIGINT, previous)
    reached = [solver.iter]
    for _ in range(2):
        solver.step(9)
        reached.append(solver.iter)
    assert reached == [2, 6, 15]


def test_forward_all_gives_a_scalar_for_each_batch():
    net = make_net(REGRESSION)
    x, t = np.arange(12).reshape(4, 3), np.ones((4, 1))
    values, gradients = net.forward_backward_all(["y"], ["y"], x=x, t=t)
    assert_close(values["loss"], ((values["y"] - t) ** 2).reshape(2, 2).sum(axis=1) / 4, 1e-6)
    assert_close(gradients["y"], (values["y"] - t) / 2, 1e-6)
    with pytest.raises(caffe.CaffeError, match="one number of items"):
        net.forward_all(x=x, t=t[:3])


def test_preprocessing_keeps_its_argument_and_resizes_a_mean():
    steps, image = caffe.io.Transformer({"x": (1, 1, 4, 4)}), np.ones((4, 4, 1), np.float32)
    steps.set_transpose("x", (2, 0, 1))
    steps.set_mean("x", np.full((9, 9), 3))
    x = steps.preprocess("x", image)
    assert_close(x, np.full((1, 4, 4), -2), 1e-6)
    assert_close(steps.deprocess("x", x), np.ones((4, 4, 1)), 1e-6)
    assert (image == 1).all()


def test_an_image_of_16_bits_spans_0_to_1():
    cv2.imwrite("deep.png", np.array([[0, 13107, 65535]], np.uint16))
    assert_close(caffe.io.load_image(Path("deep.png"), color=False), [[[0], [0.2], [1]]], 1e-6)


@pytest.fixture
def identity():
    make_net(inputs(x=(3, 3, 8, 8)) + layer("Bias", "x", "y")).save("net.caffemodel")
    return Path("net.prototxt"), Path("net.caffemodel")


def test_a_classifier_averages_ten_crops(identity):
    images = np.random.RandomState(0).rand(2, 10, 10, 3)
    corners = [(0, 0), (0, 2), (2, 0), (2, 2), (1, 1)]
    five = np.mean([images[:, y : y + 8, x : x + 8] for y, x in corners], axis=0)
    expected = ((five + five[:, :, ::-1]) / 2).transpose(0, 3, 1, 2).reshape(2, -1)
    assert_close(caffe.Classifier(*identity, (10, 10)).predict(images), expected, 1e-6)


def test_a_detector_fills_context_beyond_the_picture_with_the_mean(identity):
    cv2.imwrite("white.png", np.full((40, 40, 3), 255, np.uint8))
    detector = caffe.Detector(*identity, mean=np.array([1, 2, 3]), raw_scale=5, context_pad=2)
    windows = [(0, 0, 15, 15), (12, 12, 27, 27)]
    corner, middle = detector.detect_windows(iter([("white.png", windows)]))
    expected = np.ones((3, 8, 8)) * np.array([4, 3, 2])[:, None, None]
    assert_close(middle["prediction"], expected, 1e-6)
    expected[:, :2] = expected[:, :, :2] = 0
    assert_close(corner["prediction"], expected, 1e-6)


def test_a_spec_may_be_deep_and_its_mistakes_are_named():
    x = data = L.Input(shape={"dim": np.array([1, 2, 9, 9])})
    for _ in range(3000):
        x = L.Eltwise(x, x)
    assert x.to_proto().layer[-1].name == "Eltwise3000"
    wide = L.Convolution(x, kernel_h=3, kernel_w=1, pad_h=4, pad_w=2)
    assert coord_map.crop(wide, data).fn.params["crop_param"] == {"axis": 2, "offset": [3, 2]}
    with pytest.raises(caffe.CaffeError, match=r"'Pooling1'.*did you mean 'stride'"):
        L.Pooling(data, strid=2).to_proto()
    with pytest.raises(caffe.CaffeError, match="stride cannot be 'two'"):
        L.Pooling(data, stride="two").to_proto()


def test_messages_pickle_and_leave_the_default_pool_free():
    part = L.Pooling(stride=2).to_proto().layer[0].pooling_param
    assert pickle.loads(pickle.dumps(part)) == caffe.proto.caffe_pb2.PoolingParameter(stride=2)
    with pytest.raises(KeyError):
        descriptor_pool.Default().FindMessageTypeByName("caffe.NetParameter")


def test_a_drawing_has_the_layers_of_a_phase_and_keeps_names_as_text():
    text = inputs(x=(1, 1, 5, 5)) + conv("x", "a:b", 7, name=r"<c>\"]\\N&lt;")
    text += layer("ReLU", "a:b", "trained", "include { phase: TRAIN }")
    assert main(["draw", str(write("net.prototxt", text)), "net.DOT", "--phase", "TEST"]) == 0
    source = Path("net.DOT").read_text()
    assert r'"<c>&quot;]\\N&amp;lt;\n(Convolution)\nkernel size: 3\nstride: 1\npad: 0"' in source
    assert 'layer1 -> blob1 [label="7"]' in source
    assert "trained" not in source


def test_a_picture_without_graphviz_is_a_short_error(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(caffe.CaffeError, match="needs Graphviz"):
        draw.draw_net_to_file(L.Input().to_proto(), "net.png")
    assert not Path("net.png").exists()
