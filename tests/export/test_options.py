"""Exports of training nets, and the options."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
from pycaffe_lite.data.mean import write_mean
from pycaffe_lite.export import export_files
from pycaffe_lite.export.verify import open_session
from tests.export.support import (
    assert_exports_right,
    assert_file_matches,
    run,
    run_in_opencv,
    trained,
)
from tests.support import assert_close, conv, data, dense, inputs, layer, write, write_digits

IMAGE = inputs(data=(2, 3, 6, 6))
BODY = conv("data", "a", 4) + layer("ReLU", "a", "a") + dense("a", "scores", 3)
LOSSES = layer("SoftmaxWithLoss", "scores label", "loss") + layer(
    "Accuracy", "scores label", "hits"
)
FILES = ["export", "--model=train.prototxt", "--weights=w.caffemodel", "--output=net.onnx"]


def run_file(images):
    return open_session("net.onnx").run(None, {"data": images.astype(np.float32)})[0]


@pytest.mark.parametrize("phase", ["", "include { phase: TRAIN }"])
def test_a_training_net_needs_no_database_if_it_has_shapes(phase, capsys):
    (deploy := trained(IMAGE + BODY + layer("Softmax", "scores", "prob"))).save("w.caffemodel")
    source = data("gone", transform='mean_file: "gone.binaryproto"', settings=phase)
    write("train.prototxt", source + BODY + LOSSES)
    assert main(FILES) == 1
    assert "give the shape of 'data'" in capsys.readouterr().err
    assert main([*FILES, "--shape", "data=1,3,6,6"]) == 0
    assert "'prob': batch x 3" in capsys.readouterr().out
    assert_file_matches(deploy, run(deploy))
    metadata = {entry.key: entry.value for entry in onnx.load("net.onnx").metadata_props}
    assert metadata["transform_param:data"] == 'mean_file: "gone.binaryproto"'


@pytest.mark.parametrize("mean", ['mean_file: "mean.binaryproto"', "mean_value: [90, 110, 130]"])
def test_the_data_layers_preprocessing_can_be_built_in(mean):
    images, _ = write_digits(shape=(3, 9, 8))
    write_mean("mean.binaryproto", images.mean(axis=0, dtype=np.float32))
    text = data(transform=f"scale: 0.01 crop_size: 6 {mean}") + BODY + LOSSES
    (net := trained(text)).save("w.caffemodel")
    write("train.prototxt", text)
    assert main([*FILES, "--preprocess", "--outputs=scores"]) == 0
    net.forward()
    assert_close(run_file(images[:4, :, 1:7, 1:7]), net.blobs["scores"].data, 1e-5)


def test_mean_scale_and_channel_order():
    (net := trained(IMAGE + BODY)).save("w.caffemodel")
    write("train.prototxt", IMAGE + BODY)
    assert main([*FILES, "--mean=104,117,123", "--scale=0.017", "--channel_order=2,1,0"]) == 0
    rgb = np.random.default_rng(0).integers(256, size=(2, 3, 6, 6))
    bgr = (rgb[:, ::-1] - np.reshape([104, 117, 123], (3, 1, 1))) * 0.017
    assert_close(run_file(rgb), net.forward(data=bgr)["scores"], 1e-5)
    metadata = {entry.key: entry.value for entry in onnx.load("net.onnx").metadata_props}
    assert metadata["built_in:data"] == "channel_order: 2,1,0 mean: 104.0,117.0,123.0 scale: 0.017"


def test_chosen_outputs_keep_their_values_and_their_order():
    text = IMAGE + conv("data", "a", 4) + layer("BatchNorm", "a", "b") + dense("b", "c", 2)
    net = trained(text)
    assert assert_exports_right(net, outputs=["b", "a"]) == ["Conv", "BatchNormalization"]
    assert [port.name for port in onnx.load("net.onnx").graph.output] == ["b", "a"]


def test_other_shapes_leave_the_net_as_it_was():
    net = trained(IMAGE + conv("data", "a", 4))
    report = caffe.export_onnx(net, "net.onnx", shapes={"data": (1, 3, 9, 7)})
    assert (report.outputs, net.blobs["a"].shape) == ({"a": ("batch", 4, 7, 5)}, (2, 4, 4, 4))
    assert caffe.export_onnx(net, "net.onnx", fixed_batch=True).outputs == {"a": (2, 4, 4, 4)}


def test_targets_go_and_both_halves_of_a_pair_stay():
    text = inputs(x=(2, 4), t=(2, 1, 1)) + layer("Flatten", "t", "same")
    text += layer("Slice", "x", "l r") + dense("l", "a", 2) + dense("r", "b", 2)
    text += layer("ContrastiveLoss", "a b same", "loss") + layer("Power", "loss", "shown")
    report = caffe.export_onnx(trained(text), "net.onnx")
    assert (list(report.inputs), list(report.outputs)) == (["x"], ["a", "b"])


def test_the_last_head_is_named_prob():
    text = inputs(x=(2, 4), label=(2,)) + dense("x", "aux", 2) + dense("x", "main", 3)
    text += layer("SoftmaxWithLoss", "aux label", "l1") + layer(
        "SoftmaxWithLoss", "main label", "l2"
    )
    report = caffe.export_onnx(trained(text), "net.onnx")
    assert list(report.outputs.items()) == [("prob", ("batch", 3)), ("aux_prob", ("batch", 2))]


def test_an_autoencoders_target_is_no_output():
    text = inputs(x=(2, 2, 2)) + layer("Flatten", "x", "flat") + dense("flat", "y", 4)
    report = caffe.export_onnx(trained(text + layer("EuclideanLoss", "y flat", "loss")), "net.onnx")
    assert list(report.outputs) == ["y"]


def test_a_net_that_joins_scales_is_checked_at_sizes_that_it_takes():
    text = inputs(data=(1, 3, 16, 16)) + conv("data", "a", 3, "kernel_size: 8 stride: 8")
    text += conv("a", "b", 3, "kernel_size: 8 stride: 8").replace('"Conv', '"Deconv')
    net = trained(text + layer("Eltwise", "b data", "y"))
    caffe.export_onnx(net, "net.onnx", dynamic=True)
    assert_file_matches(net, run(net, data=(2, 3, 8, 48)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": ["score"]}, "no layer computes a blob 'score'; did you mean 'scores'"),
        ({"shapes": {"image": (1, 3, 6, 6)}}, "no input 'image'; the net has data"),
        ({"shapes": {"data": (1, 3, -6, 6)}}, "whole numbers above 0"),
        ({"shapes": {"data": (1, 3, 7, 7)}}, "with these input shapes, layer 'scores'"),
        ({"dynamic": True}, "not fully convolutional. At another height, layer 'scores'"),
        ({"preprocess": True}, "no data layer has a transform_param"),
        ({"mean": [1, 2]}, r"a mean of shape \(2,\) does not fit"),
        ({"mean": np.ones((3, 5, 5))}, "does not fit"),
        ({"mean": np.ones((3, 6, 6)), "dynamic": True}, "one size only"),
        ({"mean": "gone.binaryproto"}, "cannot read gone"),
        ({"scale": np.nan}, "must be finite"),
        ({"channel_order": [0, 1, 1]}, "each of 0 to 2 once"),
        ({"dynamc": True}, "there is no option dynamc"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(caffe.CaffeError, match=message):
        caffe.export_onnx(trained(IMAGE + BODY), "net.onnx", **options)
    assert not Path("net.onnx").exists()


def test_no_input_file_is_overwritten():
    trained(IMAGE + BODY).save("w.caffemodel")
    write_mean("mean.binaryproto", np.ones((3, 6, 6), np.float32))
    for path in ("net.prototxt", "w.caffemodel", "mean.binaryproto"):
        with pytest.raises(caffe.CaffeError, match="is also an input"):
            export_files("net.prototxt", "w.caffemodel", path, mean="mean.binaryproto")


def test_mtcnn_finds_its_scores_at_any_size(zoo):
    model, weights = zoo / "mtcnn/det1.prototxt", zoo / "mtcnn/det1.caffemodel"
    export_files(model, weights, "net.onnx", dynamic=True)
    net = caffe.Net(model, caffe.TEST, weights=weights)
    for size in ((12, 12), (13, 18), (47, 64), (240, 321)):
        assert_file_matches(net, feed := run(net, {"data": "unit"}, data=(1, 3, *size)))
        (found,) = run_in_opencv("net.onnx", feed, ["prob1"])
        assert_close(found, net.blobs["prob1"].data, 1e-4)


def test_preprocessing_goes_to_the_image():
    net = trained(inputs(info=(1, 3), x=(1, 3, 4, 4)) + dense("info", "a", 2) + conv("x", "b", 2))
    assert list(caffe.export_onnx(net, "net.onnx", mean=(1, 2, 3)).built_in) == ["x"]
