import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
from tests.support import assert_close, conv, data, inputs, layer, make_net, write_digits

NET = (
    data(batch=4, transform="")
    + layer("Dropout", "data", "dropped")
    + layer("BatchNorm", "dropped", "normal")
    + conv("normal", "y", 2)
)


def test_the_statistics_are_those_of_the_batches(backend):
    images, _ = write_digits(count=12)
    net = make_net(NET)
    net.forward()
    weights = net.params["y"][0].data.copy()
    assert caffe.recalibrate(net, 3) == ["normal"]

    batches = images.reshape(3, 4, *images.shape[1:]).astype(float)
    mean_sum, variance_sum, total = (blob.data for blob in net.params["normal"])
    assert_close(mean_sum / total, batches.mean(axis=(1, 3, 4)).mean(axis=0), 1e-6)
    assert_close(variance_sum / total, batches.var(axis=(1, 3, 4), ddof=1).mean(axis=0), 1e-6)
    np.testing.assert_array_equal(net.params["y"][0].data, weights)


def test_the_command():
    images, _ = write_digits(count=8)
    text = NET + conv("data", "tested", 2, settings="include { phase: TEST }")
    (old := make_net(text, caffe.TEST)).save("old")
    command = ["recalibrate", "--model=net.prototxt", "--weights=old", "--iterations=2"]
    assert [main([*command, "--output", name]) for name in ("new", "new.H5")] == [0, 1]
    new = make_net(text, caffe.TEST, weights="new")
    np.testing.assert_array_equal(new.params["tested"][0].data, old.params["tested"][0].data)
    mean = new.params["normal"][0].data / new.params["normal"][2].data
    assert_close(mean, images.mean(axis=(0, 2, 3)), 1e-6)


@pytest.mark.parametrize(
    ("kind", "message"), [("ReLU", "no BatchNorm"), ("BatchNorm", "with data layers")]
)
def test_refusals(kind, message):
    with pytest.raises(caffe.CaffeError, match=message):
        caffe.recalibrate(make_net(inputs(x=(2, 2)) + layer(kind, "x", "y")), 1)


@pytest.mark.parametrize("ratio", [0.2, 0.5])
def test_dropout_in_test_is_the_mean_of_dropout_in_train(ratio):
    draws, values = 40_000, np.array([-2, 0.5, 3])
    text = inputs(x=(draws, 3)) + layer(
        "Dropout", "x", "y", f"dropout_param {{ dropout_ratio: {ratio} }}"
    )
    caffe.set_random_seed(0)
    train, test = (
        make_net(text, phase).forward(x=np.tile(values, (draws, 1)))["y"]
        for phase in (caffe.TRAIN, caffe.TEST)
    )
    standard_error = abs(values) * np.sqrt(ratio / (1 - ratio) / draws)
    assert (train == 0).any()
    assert (abs(train.mean(axis=0, dtype=float) - test[0]) < 4 * standard_error).all()


def test_statistics_that_are_not_finite_are_refused():
    write_digits()
    log = layer("Log", "data", "log", "log_param { shift: -0.5 }")
    net = make_net(data() + log + layer("BatchNorm", "log", "normal"))
    with pytest.raises(caffe.CaffeError, match="'normal' gets values that are not finite"):
        caffe.recalibrate(net, 2)
    assert not net.params["normal"][0].data.any()
