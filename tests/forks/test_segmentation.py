"""The losses, scores and old spellings of SegNet, DeepLab, HED and the first FCNs."""

from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.errors import CaffeError, ExportError, FileError, WeightsError
from pycaffe_lite.export import export_files
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net
from tests.forks import built_forks
from tests.forks.built_forks import CLASSES, SCORES
from tests.forks.runtimes import results_of
from tests.support import assert_close, conv, dense, inputs, layer, make_net, make_solver, write

JUDGED = "force_backward: true " + inputs(x=SCORES.shape, label=CLASSES.shape)


@pytest.mark.parametrize("run", built_forks.SCORERS, ids=str)
def test_the_forks_own_numbers(run, backend):
    run.assert_matches_fork()


@pytest.mark.parametrize(
    ("kind", "settings", "labels"),
    [
        ("SoftmaxWithLoss", "softmaxloss_param { ignore_label: 9 }", CLASSES.shape),
        ("SigmoidCrossEntropyLoss", 'fork: "hed"', SCORES.shape),
    ],
)
def test_ignored_positions_get_no_gradient_and_no_nan(kind, settings, labels, backend):
    text = inputs(x=SCORES.shape, label=labels) + layer(kind, "x label", "y", settings)
    net = make_net("force_backward: true " + text)
    for label, counts in ((np.indices(labels)[3] % 2, True), (np.full(labels, 9), False)):
        assert (net.forward(x=SCORES, label=label)["y"] != 0) == counts
        assert net.backward()["x"].any() == counts


def test_heds_data_layer_brings_its_loss():
    built_forks.write_pairs()
    text = layer("ImageLabelmapData", "", "x label", 'image_data_param { source: "even.txt" }')
    text += conv("x", "a", 1, "kernel_size: 1") + layer("SigmoidCrossEntropyLoss", "a label", "y")
    for fork in (None, "bvlc"):
        net = make_net(text, fork=fork)
        net.params["a"][0].data[...] = net.params["a"][1].data[...] = 0
        loss, labels = net.forward()["y"], net.blobs["label"].data
        share = 1 if fork else 2 * labels.mean() * (1 - labels.mean())
        assert_close(loss, np.log(2) * labels.size * share, 1e-5)


def test_seg_accuracy_adds_up_its_passes_and_resumes():
    text = JUDGED + layer("SegAccuracy", "x label", "y", "seg_accuracy_param { reset: false }")
    settings = 'lr_policy: "fixed" snapshot_prefix: "run"'
    right = SCORES.argmax(1)[:, None]
    solver = make_solver(text, settings)
    solver.net.blobs["x"].data[...], solver.net.blobs["label"].data[...] = SCORES, right
    solver.step(3)
    solver.snapshot()
    (resumed := make_solver(text, settings)).restore("run_iter_3.solverstate")
    for net in (solver.net, resumed.net):
        assert net.forward(x=SCORES, label=(right + 1) % 4)["y"].flat[0] == 0.75


def test_sampled_dropout_is_left_out_of_an_export():
    text = layer("Dropout", "x", "a", "dropout_param { sample_weights_test: true }")
    net = make_net(inputs(x=SCORES.shape) + text + layer("TanH", "a", "y"), caffe.TEST)
    caffe.export_onnx(net, "net.onnx")
    for runtime, found in results_of(net, {"x": SCORES}).items():
        assert_close(found["y"], np.tanh(SCORES), 1e-5, runtime)


DEEPLAB = """input: ["x", "label"] input_dim: [1, 2, 9, 9, 1, 1, 9, 9]
layers { name: "a" type: CONVOLUTION bottom: "x" top: "a" strict_dim: false
  convolution_param { num_output: 3 kernel_size: 3 hole: 2 } }
layers { name: "b" type: INTERP bottom: "a" top: "b" interp_param { zoom_factor: 2 } }
layers { name: "loss" type: SOFTMAX_LOSS bottom: ["b", "label"] softmaxloss_param { } }
layers { name: "score" type: SEG_ACCURACY bottom: ["b", "label"] top: "score" }"""


@pytest.mark.parametrize(("hole", "steps"), [("hole: 2", (2, 2)), ("hole_h: 3 hole_w: 1", (3, 1))])
def test_holes_and_weights_from_an_inner_product(hole, steps):
    (flat := make_net(inputs(x=(1, 18)) + dense("x", "a", 3))).save("flat")
    text = DEEPLAB.replace("hole: 2", hole).replace("zoom_factor: 2", "height: 9 width: 9")
    net = make_net(text, caffe.TEST, weights="flat")
    x = np.random.RandomState(0).standard_normal((1, 2, 9, 9))
    net.forward(x=x, label=np.zeros((1, 1, 9, 9)))
    corner = x[..., :: steps[0], :: steps[1]][..., :3, :3].reshape(1, -1)
    assert_close(net.blobs["b"].data[..., 0, 0], flat.forward(x=corner)["a"], 1e-5)
    assert list(export_files("net.prototxt", "flat", "net.onnx").outputs) == ["prob"]

    for change in (("strict_dim: false", ""), ("num_output: 3", "num_output: 4")):
        with pytest.raises(WeightsError, match=r"flat has \(3, 18\)"):
            make_net(text.replace(*change), weights="flat")


def test_a_hole_in_a_weights_file_is_not_lost_in_silence():
    net = pb.NetParameter(input=["x"], input_dim=[1, 1, 9, 9])
    old = net.layers.add(name="a", type="CONVOLUTION", bottom=["x"], top=["a"])
    old.blobs.add(num=1, channels=1, height=2, width=2, data=[1, 2, 3, 4])
    old.convolution_param.MergeFromString(b"\x88\x01\x04")  # Field 17 is 4.
    old.convolution_param.MergeFrom(
        pb.ConvolutionParameter(num_output=1, kernel_size=[2], bias_term=False)
    )
    Path("weights").write_bytes(net.SerializeToString())
    with pytest.raises(ExportError, match=r"'a'.*DeepLab's hole.*give its prototxt"):
        export_files(None, "weights", "net.onnx")


def test_an_old_crop_aligns_and_leaves_the_loss_caffes_own():
    text = """input: "x" input_dim: [1, 1, 4, 4]
        layers { name: "a" type: CONVOLUTION bottom: "x" top: "a"
          convolution_param { num_output: 1 kernel_size: 1 pad: 2 weight_filler { value: 1 } } }
        layers { name: "b" type: CROP bottom: ["a", "x"] top: "b" }
        layers { name: "y" type: SIGMOID_CROSS_ENTROPY_LOSS bottom: ["b", "x"] top: "y" }"""
    net, x = make_net(text), np.eye(4).reshape(1, 1, 4, 4)
    assert_close(net.forward(x=x)["y"], 12 * np.log(2) + 4 * np.log1p(np.exp(-1)), 1e-5)
    np.testing.assert_array_equal(net.blobs["b"].data, x)


@pytest.mark.parametrize("hole", ["hole_h: 2", "hole: 2 hole_w: 2", "hole: 2 dilation: 2"])
def test_holes_that_contradict_are_refused(hole):
    with pytest.raises(FileError, match=r"'a'.*give one of dilation, hole"):
        read_net(write("old", DEEPLAB.replace("hole: 2", hole)))


BY_FREQUENCY = "loss_param {{ weight_by_label_freqs: true class_weighting: {} }}".format


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("SoftmaxWithLoss", BY_FREQUENCY([1, 2]), "2 weights for 4 classes"),
        ("SoftmaxWithLoss", BY_FREQUENCY([1, 2, 3, -4]), "not below 0"),
        ("SoftmaxWithLoss", 'softmaxloss_param { weight_source: "words" }', "words must hold.*'a'"),
        ("SoftmaxWithLoss", "softmaxloss_param { } loss_param { }", "not both"),
        ("SoftmaxWithLoss", "softmaxloss_param { ignore_label: 8 }", "label 9 is out of range"),
        ("SegAccuracy", "", "label 9 is out of range"),
        ("InfogainLoss", BY_FREQUENCY([1]), "setting of SoftmaxWithLoss only"),
        ("SigmoidCrossEntropyLoss", 'fork: "hed" loss_param { ignore_label: 9 }', "no loss_param"),
    ],
)
def test_refusals(kind, settings, message):
    write("words", "1 2 a 4")
    with pytest.raises(CaffeError, match=f"'y'.*{message}"):
        make_net(JUDGED + layer(kind, "x label", "y", settings)).forward(x=SCORES, label=CLASSES)
