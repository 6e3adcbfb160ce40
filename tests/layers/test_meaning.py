"""What Caffe 1.0 cannot be the judge of: master's changes, and the places where it is wrong."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from tests.parity.building import one_layer
from tests.support import assert_close, conv, dense, inputs, layer, make_net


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


def test_swish(backend):
    x = np.array([-1000, -1, 0, 2, 1000])
    expected = x * (1 + np.tanh(x * 1.5 / 2)) / 2
    np.testing.assert_allclose(run("Swish", "swish_param { beta: 1.5 }", x=x)["y"], expected, 1e-6)


def test_bnll_does_not_overflow(backend):
    np.testing.assert_allclose(run("BNLL", x=[-1000, 0, 1000])["y"], [0, np.log(2), 1000], 1e-6)


@pytest.mark.parametrize(
    ("kind", "settings", "x", "y", "slope"),
    [
        ("Clip", "clip_param { min: 0 max: 6 }", [-1, 0, 6, 7], [0, 0, 6, 6], [0, 1, 1, 0]),
        ("Power", "power_param { power: 3 }", [0, -2], [0, -8], [0, 12]),
        ("Power", "power_param { power: 0 }", [0, -2], [1, 1], [0, 0]),
        ("Threshold", "", [-1, 0, 1], [0, 0, 1], [0, 0, 0]),
        ("MVN", "mvn_param { eps: 0.5 }", [[[[3, 3]]]], [[[[0, 0]]]], [[[[0, 0]]]]),
    ],
)
def test_values_and_slopes_at_special_points(kind, settings, x, y, slope, backend):
    net = make_net(one_layer(kind, settings, x=np.shape(x))["net"])
    np.testing.assert_array_equal(net.forward(x=x)["y"], y)
    np.testing.assert_array_equal(net.backward(y=np.ones_like(y))["x"], slope)


def test_a_product_with_a_zero_has_a_gradient(backend):
    settings = "eltwise_param { operation: PROD stable_prod_grad: false }"
    net = make_net(one_layer("Eltwise", settings, x=(1,), u=(1,))["net"])
    net.forward(x=[0], u=[3])
    assert {name: diff.item() for name, diff in net.backward(y=[2]).items()} == {"x": 6, "u": 0}


def stochastic(x, phase):
    settings = "pooling_param { pool: STOCHASTIC kernel_size: 2 stride: 2 }"
    net = make_net(one_layer("Pooling", settings, x=x.shape)["net"], phase)
    caffe.set_random_seed(0)
    y = net.forward(x=x)["y"]
    return y, net.backward(y=np.ones_like(y))["x"]


def test_stochastic_pooling_picks_in_proportion(backend):
    x = np.tile([[1, 0, 2], [3, 6, 2]], (100, 40, 1, 1))  # The second window overhangs.
    y, dx = stochastic(x, caffe.TRAIN)
    # Over 4,000 windows, a share's standard deviation is below 0.008.
    np.testing.assert_allclose(dx.mean(axis=(0, 1)), [[0.1, 0, 0.5], [0.3, 0.6, 0.5]], atol=0.03)
    np.testing.assert_array_equal(y.sum(axis=(2, 3)), (x * dx).sum(axis=(2, 3)))


def test_stochastic_pooling_gives_its_expectation_in_test(backend):
    y, dx = stochastic(np.array([[[[1, 0, 0], [3, 6, 0]]]]), caffe.TEST)
    assert_close(y, [[[[4.6, 0]]]], 1e-6)
    assert_close(dx, [[[[-0.26, -0.46, 0], [0.14, 0.74, 0]]]], 1e-6)


def test_a_parameter_layer_is_safe_from_in_place_layers(backend):
    parameter = layer("Parameter", "", "p", "parameter_param { shape { dim: 2 } }")
    net = make_net(parameter + layer("Exp", "p", "p"))
    for _ in range(2):
        np.testing.assert_array_equal(net.forward()["p"], [1, 1])


def test_a_filter_may_keep_nothing(backend):
    net = make_net(
        "force_backward: true "
        + inputs(x=(2, 2, 4, 4), keep=(2,))
        + layer("Filter", "x keep", "a")
        + conv("a", "b", 3)
        + layer("Pooling", "b", "c", "pooling_param { kernel_size: 2 }")
        + layer("Flatten", "c", "d")
        + dense("d", "y", 5)
    )
    for keep in ([0, 1], [0, 0], [1, 1]):
        y = net.forward(x=np.ones((2, 2, 4, 4)), keep=keep)["y"]
        assert y.shape == (sum(keep), 5)
        assert net.backward(y=np.ones_like(y))["x"].any(axis=(1, 2, 3)).tolist() == keep


@pytest.mark.parametrize("index", [2, -1, np.nan])
def test_a_batch_index_out_of_range_is_refused(index, backend):
    with pytest.raises(caffe.CaffeError, match=f"index {index} is out of range for a batch of 2"):
        run("BatchReindex", x=[[1], [2]], index=[0, index])


def test_spp_follows_its_input(backend):
    net = make_net(one_layer("SPP", "spp_param { pyramid_height: 2 }", x=(3, 2, 8, 8))["net"])
    net.blobs["x"].reshape(1, 1, 2, 4)
    found = net.forward(x=np.arange(8).reshape(1, 1, 2, 4))["y"]
    np.testing.assert_array_equal(found, [[7, 1, 3, 5, 7]])


def configured(kind, settings, bottoms="x", tops="y"):
    block = "convolution" if kind in ("Deconvolution", "Im2col") else kind.lower()
    return layer(kind, bottoms, tops, f"{block}_param {{ {settings} }}")


def pool(settings, tops="y"):
    return configured("Pooling", settings, tops=tops)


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
        (pool("pool: STOCHASTIC kernel_size: 2 pad: 1"), "takes no pad"),
        (configured("ArgMax", "axis: 1 top_k: 4"), "top_k must be from 1 to 3, not 4"),
        (layer("BatchReindex", "x v", "y"), "an index with one axis"),
        (configured("Bias", "num_axes: 4"), "num_axes 4 does not fit"),
        (layer("Bias", "x v", "y"), r"bias of shape \(2, 5\) does not fit"),
        (layer("Clip", "x", "y"), "needs a min"),
        (configured("Clip", "min: 1 max: 0"), "max that is no smaller"),
        (layer("Concat", "x v", "y"), "may differ only on axis 1"),
        (configured("Concat", "axis: 1 concat_dim: 1"), "either axis or concat_dim"),
        (layer("Crop", "x v", "y"), "same number of axes"),
        (configured("Crop", "offset: 1", "x x"), r"at offset \[1\] does not fit"),
        (configured("Crop", "offset: [0, 0, 0]", "x x"), "3 values for 2 cropped axes"),
        (configured("Deconvolution", "num_output: 1 kernel_size: 1 pad: 2"), "leaves no output"),
        (layer("Eltwise", "x", "y"), "takes at least 2"),
        (layer("Eltwise", "x v", "y"), "differ in shape"),
        (configured("Eltwise", "coeff: 1", "x x"), "1 values for 2 bottoms"),
        (configured("Eltwise", "operation: PROD coeff: [1, 1]", "x x"), "PROD takes no coeff"),
        (configured("Exp", "base: 0"), "base must be above 0"),
        (layer("Filter", "x v", "y"), "one value for each sample"),
        (layer("Filter", "x v", "y z"), "one top for each bottom but the last"),
        (configured("Flatten", "axis: 3 end_axis: 1"), "comes before axis 3"),
        (configured("Im2col", "kernel_size: 5"), "does not fit"),
        (configured("Log", "base: 1"), "no logarithm to base 1"),
        (configured("LRN", "local_size: 4"), "must be odd"),
        (layer("LRN", "v", "y"), "must have four axes"),
        (configured("Reduction", "axis: 4"), "no axis 4"),
        (configured("Reshape", "shape { dim: [-1, -1] }"), "may have one -1"),
        (configured("Reshape", "shape { dim: [5, -1] }"), "does not fit the 96 values"),
        (configured("Reshape", "shape { dim: [0, 0, 0] }", "v"), "no axis of input"),
        (configured("Reshape", "axis: 2 num_axes: 3"), "num_axes 3 does not fit"),
        (layer("Slice", "x", "y z"), "no 2 equal parts"),
        (configured("Slice", "slice_point: 1"), "makes 2 tops, not 1"),
        (configured("Slice", "slice_point: 4", tops="y z"), "at most 3"),
        (configured("Slice", "slice_point: [2, 1]", tops="y z w"), "must rise"),
        (layer("SPP", "x", "y"), "needs a pyramid_height"),
        (configured("SPP", "pyramid_height: 999"), r"8 by 8 bins do not suit input \(4, 4\)"),
        (layer("Tile", "x", "y"), "tiles must be above 0"),
        (layer("ReLU", "x v", "y"), "has 2 bottoms, but takes 1"),
    ],
)
def test_bad_settings_name_the_file_and_the_layer(text, message):
    with pytest.raises(caffe.CaffeError, match=rf"^net.prototxt: layer 'y' \(\w+\): .*{message}"):
        make_net(inputs(x=(2, 3, 4, 4), v=(2, 5)) + text)


@pytest.mark.parametrize("after", ["", layer("Scale", "y", "y")])
def test_batch_norm_refuses_statistics_that_have_no_weight(backend, after):
    net = make_net(inputs(x=(1, 2)) + layer("BatchNorm", "x", "y", name="norm") + after, caffe.TEST)
    for _ in range(5):
        assert not net.forward(x=[[0, 0]])["y"].any()  # Having seen no data is no fault.
    mean, variance, weight = net.params["norm"]
    mean.data[...], variance.data[...] = 1, 4
    with pytest.raises(caffe.CaffeError, match=r"'norm' \(BatchNorm\).*third blob, is 0"):
        net.forward()
    weight.data[...] = 1
    assert_close(net.forward(x=[[5, -1]])["y"], [[2, -1]], 1e-5)
