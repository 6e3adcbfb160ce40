"""What Caffe 1.0 cannot be the judge of: master's changes, and the places where it is wrong."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from tests.parity.building import one_layer
from tests.support import assert_close, conv, inputs, layer, make_net


def run(kind, settings="", tops="y", **arrays):
    shapes = {name: np.shape(values) for name, values in arrays.items()}
    return make_net(one_layer(kind, settings, tops, **shapes)["net"]).forward(**arrays)


def test_accuracy_counts_ties_and_nan_as_wrong(backend):
    scores = [[1, 1, 0], [np.nan, 0, 0], [2, 1, 0], [0, 1, 2]]
    assert run("Accuracy", x=scores, label=[0, 0, 0, 2])["y"] == 0.5
    assert run("Accuracy", "accuracy_param { top_k: 3 }", x=scores, label=[0, 0, 2, 0])["y"] == 0.75


def test_all_labels_ignored_gives_zero(backend):
    arrays = {"x": [[1, 2]], "label": [9]}
    assert run("Accuracy", "accuracy_param { ignore_label: 9 }", **arrays)["y"] == 0
    assert run("SoftmaxWithLoss", "loss_param { ignore_label: 9 }", **arrays)["y"] == 0


def test_a_hopeless_sample_costs_a_capped_loss(backend):
    assert_close(run("SoftmaxWithLoss", x=[[0, 1000]], label=[0])["y"], 126 * np.log(2), 1e-6)


@pytest.mark.parametrize("kind", ["SoftmaxWithLoss", "Accuracy"])
@pytest.mark.parametrize("label", [2, -1, np.nan])
def test_a_label_out_of_range_is_refused(kind, label, backend):
    with pytest.raises(caffe.CaffeError, match=rf"'it' \({kind}\): label {label} is out of range"):
        run(kind, x=[[1, 2], [3, 4]], label=[0, label])


def test_pooling_can_round_down(backend):
    x = np.arange(25).reshape(1, 1, 5, 5)
    settings = "pooling_param { kernel_size: 2 stride: 2 round_mode: FLOOR }"
    np.testing.assert_array_equal(run("Pooling", settings, x=x)["y"], [[[[6, 8], [16, 18]]]])


def test_max_pooling_skips_nan(backend):
    found = run("Pooling", "pooling_param { global_pooling: true }", x=[[[[np.nan, -3, np.nan]]]])
    assert found["y"].item() == -3


def test_sigmoid_saturates_quietly(backend):
    np.testing.assert_array_equal(run("Sigmoid", x=[-1000, 0, 1000])["y"], [0, 0.5, 1])


def test_batch_norm_keeps_its_digits_far_from_zero(backend):
    x = (np.random.RandomState(0).standard_normal((64, 3, 30, 30)) + 1000).astype(np.float32)
    mean, variance = (f(x.astype(float), axis=(0, 2, 3), keepdims=True) for f in (np.mean, np.var))
    assert_close(run("BatchNorm", x=x)["y"], (x - mean) / np.sqrt(variance + 1e-5), 1e-4)


def pool(settings, tops="y"):
    return layer("Pooling", "x", tops, f"pooling_param {{ {settings} }}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (conv("x", "y", 4, ""), "kernel_size is missing"),
        (conv("x", "y", 0), "needs a num_output"),
        (conv("x", "y", 4, "kernel_size: 3 group: 2"), "group 2 must divide both the 3 input"),
        (conv("x", "y", 4, "kernel_size: 9"), r"window of \(9, 9\) does not fit input \(4, 4\)"),
        (conv("x", "y", 4, "kernel_size: 3 stride: 0"), "stride must be above 0"),
        (conv("x", "y", 4, "kernel_h: 3"), "kernel_h and kernel_w must be above 0"),
        (conv("x", "y", 4, "kernel_size: 3 kernel_h: 3"), "either kernel_size or kernel_h"),
        (conv("x", "y", 4, "kernel_size: [1, 2, 3]"), "3 values for 2 spatial axes"),
        (conv("x", "y", 4, "kernel_size: 1 axis: 7"), "no axis 7"),
        (pool("kernel_size: 1 stride: 2"), "wholly outside"),
        (pool("kernel_size: 2 pad: 2"), "must be smaller than the kernel"),
        (pool("kernel_size: 2 global_pooling: true"), "takes no kernel"),
        (pool("pool: AVE kernel_size: 2", "y z"), "only MAX"),
        (layer("Dropout", "x", "y", "dropout_param { dropout_ratio: 1 }"), "below 1"),
        (layer("BatchNorm", "x", "y", "param { lr_mult: 1 }"), "lr_mult must be 0"),
        (layer("Scale", "x v", "y"), r"scale of shape \(2, 5\) does not fit"),
        (layer("SoftmaxWithLoss", "x v", "y"), "need 32 labels"),
        (layer("EuclideanLoss", "x v", "y"), "cannot compare shapes"),
        (layer("ReLU", "x v", "y"), "has 2 bottoms, but takes 1"),
    ],
)
def test_bad_settings_name_the_file_and_the_layer(text, message):
    with pytest.raises(caffe.CaffeError, match=rf"^net.prototxt: layer 'y' \(\w+\): .*{message}"):
        make_net(inputs(x=(2, 3, 4, 4), v=(2, 5)) + text)
