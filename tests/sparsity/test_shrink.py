import random
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
from pycaffe_lite.schema.text import read_net
from tests.support import (
    assert_close,
    conv,
    data,
    dense,
    inputs,
    layer,
    make_net,
    weights_of,
    write,
    write_digits,
)

IMAGE = inputs(x=(2, 3, 8, 8))
NORM = layer("BatchNorm", "a", "a") + layer("Scale", "a", "a", "scale_param { bias_term: true }")


def trained(text, **dead):
    """Random positive weights, but for the listed units of each named layer."""
    net, numbers = make_net(text, caffe.TEST), np.random.RandomState(0)
    for each in net.layers:
        for blob in each.blobs:
            blob.data[...] = numbers.uniform(0.2, 1, blob.shape) / max(1, blob.count / 8)
    for name, units in dead.items():
        owner = net.layer_dict[name]
        owner.blobs[0].data.reshape(owner.unit_shape(owner.blobs[0]))[:, :, units] = 0
    return net


def shrunk(net):
    """Checks the written files afresh. Returns each layer's new width, and the dead that stay."""
    before = weights_of(net)
    report = caffe.shrink(net, "small")
    np.testing.assert_equal(weights_of(net), before)
    x = np.random.RandomState(1).standard_normal(net.blobs["x"].shape)
    found = caffe.Net(report.model, caffe.TEST, weights=report.weights).forward(x=x)
    for name, expected in net.forward(x=x).items():
        assert_close(found[name], expected, 1e-5)
    return {name: after for name, (_, after) in report.widths.items()}, report.kept


@pytest.mark.parametrize(
    "between",
    [
        "",
        layer("Sigmoid", "a", "a") + layer("Dropout", "a", "a"),
        layer("PReLU", "a", "a") + layer("Bias", "a", "a"),
        layer("PReLU", "a", "a", "prelu_param { channel_shared: true }"),
        NORM + layer("ReLU", "a", "a"),
    ],
)
@pytest.mark.parametrize(
    "reader",
    [
        conv("a", "y", 2, "kernel_size: 2 bias_term: false"),
        dense("a", "y", 2),
        dense("a", "y", 2).replace("num_output", "transpose: true num_output"),
        layer("Flatten", "a", "f") + layer("BatchNorm", "f", "f", name="bn") + dense("f", "y", 2),
        layer("Pooling", "a", "p", "pooling_param { pool: AVE kernel_size: 3 pad: 1 }")
        + dense("p", "y", 2),
    ],
)
def test_the_cut_is_carried_through(between, reader):
    net = trained(IMAGE + conv("x", "a", 5) + between + reader, a=[1, 4])
    assert shrunk(net) == ({"a": 3, "y": 2}, {})


def test_through_concat_and_to_several_readers():
    text = IMAGE + conv("x", "a", 4) + conv("x", "b", 3) + layer("Concat", "a b a", "c")
    text += layer("Scale", "c", "c") + conv("c", "y", 2) + dense("b", "z", 2)
    assert shrunk(trained(text, a=[0], b=[1, 2])) == ({"a": 3, "b": 1, "y": 2, "z": 2}, {})


def test_a_zero_scale_kills_its_filter():
    net = trained(IMAGE + conv("x", "a", 5) + NORM + conv("a", "y", 2), scale=[0, 2])
    assert shrunk(net)[0]["a"] == 3


def test_cuts_cascade_in_both_directions():
    text = inputs(x=(2, 3)) + dense("x", "a", 4) + dense("a", "b", 4) + dense("b", "y", 2)
    net = trained(text, a=[0])
    b, y = net.params["b"][0].data, net.params["y"][0].data
    b[1, 1:] = 0  # b1 reads only the dead a0.
    y[:, 3] = b[:3, 3] = 0  # Nothing reads b3, and only b3 reads a3.
    assert shrunk(net) == ({"a": 2, "b": 2, "y": 2}, {})


def test_a_constant_that_meets_padding_stays_unless_it_is_zero():
    text = IMAGE + conv("x", "a", 4) + layer("ReLU", "a", "a")
    net = trained(text + conv("a", "y", 2, "kernel_size: 3 pad: 1"), a=[0, 1])
    net.params["a"][1].data[0] = -1
    widths, kept = shrunk(net)
    assert (widths["a"], kept["a"][0]) == (3, 1)
    assert "meets padding on its way into layer 'y'" in kept["a"][1]


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        (conv("x", "b", 4) + layer("Eltwise", "a b", "c") + dense("c", "y", 2), "'c' (Eltwise)"),
        (layer("LRN", "a", "b") + dense("b", "y", 2), "'b' (LRN)"),
        (conv("a", "y", 4, "kernel_size: 1 group: 2"), "'y' (Convolution)"),
        (layer("ReLU", "a", "y"), "the output 'y'"),
        (dense("a", "y", 2) + dense("a", "z", 2, 'include { stage: "aux" }'), "'z' (InnerProduct)"),
        (conv("x", "b", 4, settings='param { name: "w" }') + dense("a", "y", 2), "shared weights"),
    ],
)
def test_units_that_cannot_go_say_why(after, reason):
    widths, kept = shrunk(
        trained(IMAGE + conv("x", "a", 4, settings='param { name: "w" }') + after, a=[2])
    )
    assert (widths["a"], kept["a"][0]) == (4, 1)
    assert reason in kept["a"][1]


def depthwise(bottom, top, channels, geometry="kernel_size: 3 pad: 1", copies=1):
    return conv(bottom, top, channels * copies, f"{geometry} group: {channels}")


@pytest.mark.parametrize(
    ("middle", "dead", "expected"),
    [
        (depthwise("a", "b", 4, "kernel_size: 3"), {"a": [1, 2]}, {"a": 2, "b": 2}),
        (depthwise("a", "b", 4, "kernel_size: 3", 2), {"a": [1]}, {"a": 3, "b": 6}),
        (depthwise("a", "b", 4), {"b": [0, 1, 3]}, {"a": 1, "b": 1}),
        (depthwise("a", "b", 4), {"a": [1]}, {"a": 4, "b": 4}),  # Its constant meets padding.
        (depthwise("a", "b", 4, copies=2), {"b": [0, 2, 3]}, {"a": 3, "b": 6}),
        (
            depthwise("a", "b", 4).replace('"Convolution"', '"DepthwiseConvolution"'),
            {"b": [2]},
            {"a": 3, "b": 3},
        ),
        (conv("a", "b", 6, "kernel_size: 3 group: 2"), {"a": [0, 3]}, {"a": 2, "b": 6}),
        (conv("a", "b", 6, "kernel_size: 3 group: 2"), {"b": [0, 1, 4]}, {"a": 4, "b": 4}),
        (
            conv("x", "s", 4) + layer("Eltwise", "a s", "b"),
            {"a": [0, 1], "s": [1, 2]},
            {"a": 3, "s": 3},
        ),
        (
            conv("a", "s", 4, "kernel_size: 1")
            + layer("Eltwise", "a s", "b", "eltwise_param { operation: MAX }"),
            {"a": [0, 1], "s": [0, 1]},
            {"a": 2, "s": 2},
        ),
    ],
)
def test_cuts_through_groups_and_sums(middle, dead, expected):
    text = IMAGE + conv("x", "a", 4) + layer("PReLU", "a", "a") + middle
    net = trained(text + layer("PReLU", "b", "b", name="last") + conv("b", "y", 2), **dead)
    assert shrunk(net)[0] == expected | {"y": 2}


def test_half_of_mobilenets_channels(zoo):
    spec = read_net(zoo / "mobilenet_v1" / "mobilenet_deploy.prototxt")
    spec.layer[0].input_param.shape[0].dim[2:] = 64, 64
    net, random = caffe.Net.from_spec(spec), np.random.RandomState(0)
    for name, blobs in net.params.items():
        if net.layer_dict[name].type == "BatchNorm":
            blobs[1].data[...] = blobs[2].data[...] = 1
        elif net.layer_dict[name].type == "Scale":
            blobs[0].data[...] = random.uniform(0.5, 1.5, blobs[0].shape)
            blobs[0].data[::2] *= "/dw" in name
    report = caffe.shrink(net, "small")
    assert all(2 * after == before for before, after in list(report.widths.values())[:-1])


def test_a_wholly_dead_layer_keeps_one_unit():
    widths, kept = shrunk(trained(IMAGE + conv("x", "a", 3) + dense("a", "y", 2), a=[0, 1, 2]))
    assert (widths["a"], kept) == (1, {"a": (1, "a layer needs at least one unit")})


@pytest.mark.parametrize("seed", range(15))
def test_random_sparse_nets_keep_their_function(seed):
    r, text, bottom = random.Random(seed), IMAGE, "x"
    for name in "abc":
        text += conv(bottom, name, 6, r.choice(["kernel_size: 2", "kernel_size: 3 pad: 1"]))
        for kind in r.sample(["BatchNorm", "Scale", "ReLU", "TanH", "Dropout"], 2):
            text += layer(kind, name, name, name=name + kind)
        bottom = name
    net = trained(text + dense("c", "y", 3), **{n: r.sample(range(6), 2) for n in "abc"})
    for name in "bc":
        net.params[name][0].data[:, r.sample(range(6), 2)] = 0
    widths, _ = shrunk(net)
    assert max(widths[name] for name in "abc") <= 4


def test_a_training_net_stays_one_that_real_caffe_runs(real_caffe, capsys):
    write_digits("model/digits")
    text = data(settings="include { phase: TRAIN }") + data(settings="include { phase: TEST }")
    text += conv("data", "a", 4, settings="param { group_decay_mult: 2 }") + dense("a", "b", 3)
    text += layer("Accuracy", "b label", "accuracy", "include { phase: TEST }")
    model = write("model/net.prototxt", text + layer("SoftmaxWithLoss", "b label", "loss"))
    (net := caffe.Net(model, caffe.TEST)).params["a"][0].data[1:3] = 0
    net.save("big.caffemodel")
    command = ["shrink", f"--model={model}", "--weights=big.caffemodel", "--output"]
    assert main([*command, "out/small"]) == 0
    assert "a: 4 -> 2 units" in capsys.readouterr().out
    files = ["--model=out/small.prototxt", "--weights=out/small.caffemodel"]
    log = real_caffe.run("caffe", "test", *files, "--iterations=1")
    assert float(log.split("] Loss: ")[1].split()[0]) == pytest.approx(net.run_forward(), rel=1e-4)
    assert [main([*command, prefix]) for prefix in ("big", "model/net")] == [1, 1]
    assert not Path("big.prototxt").exists()


UNFROZEN = NORM.replace('top: "a"', 'top: "a" batch_norm_param { use_global_stats: false }', 1)


def test_a_constant_is_not_folded_through_a_batchs_own_statistics():
    text = IMAGE + conv("x", "a", 4) + UNFROZEN + dense("a", "y", 2)
    widths, kept = shrunk(trained(text, a=[1], scale=[2]))
    assert widths["a"] == 3
    assert kept == {"a": (1, "they reach a BatchNorm with `use_global_stats: false`")}


@pytest.mark.parametrize("phase", [caffe.TRAIN, caffe.TEST])
@pytest.mark.parametrize(("kind", "width"), [("Dropout", 3), ("Sigmoid", 4)])
def test_a_layer_in_place_that_only_training_has(phase, kind, width):
    between = layer(kind, "a", "a", "include { phase: TRAIN }")
    text = IMAGE + conv("x", "a", 4) + between + dense("a", "y", 2)
    tested, given = trained(text, a=[1]), make_net(text, phase)
    given.share_with(tested)
    report = caffe.shrink(given, "small")
    assert report.widths["a"] == (4, width)
    small = caffe.Net(report.model, caffe.TEST, weights=report.weights)
    assert_close(small.forward()["y"], tested.forward()["y"], 1e-5)


def test_a_blob_with_a_loss_weight_keeps_its_channels():
    text = IMAGE + conv("x", "a", 4, settings="loss_weight: 1") + dense("a", "y", 2)
    assert shrunk(trained(text, a=[1]))[0]["a"] == 4


def test_a_net_that_remembers():
    settings = "recurrent_param { num_output: 3 }"
    text = inputs(x=(4, 2, 3), go=(4, 2)) + layer("LSTM", "x go", "h", settings)
    net = trained(text + dense("h", "a", 4) + dense("a", "y", 2), a=[1])
    net.params["h"][2].data[...] = 1
    assert caffe.shrink(net, "small").widths["a"] == (4, 3)


@pytest.mark.parametrize("prefix", ["", "folder/"])
def test_a_prefix_needs_a_file_name(prefix):
    with pytest.raises(caffe.CaffeError, match="has no file name"):
        caffe.shrink(trained(IMAGE + dense("x", "y", 2)), prefix)


TRAINED, TESTED = "include { phase: TRAIN }", "include { phase: TEST }"
SHARED = 'param { name: "w" } param { name: "b" }'
UNSCALED = "dropout_param { scale_train: false }"
LEAKY = "relu_param { negative_slope: 0.5 }"


@pytest.mark.parametrize("phase", ["TRAIN", "TEST"])
@pytest.mark.parametrize(
    ("between", "width"),
    [
        (conv("x", "only_tested", 2, settings=TESTED), 3),
        (conv("x", "only_trained", 2, settings=TRAINED), 3),
        (conv("x", "twin", 4, settings=SHARED + TESTED), 4),
        (layer("ReLU", "a", "a", TRAINED) + layer("ReLU", "a", "a", LEAKY + TESTED), 4),
        (layer("Dropout", "a", "a", UNSCALED + TRAINED), 4),
        (layer("BatchNorm", "a", "a", "phase: TRAIN"), 4),
        (
            layer("BatchNorm", "a", "a", "batch_norm_param { use_global_stats: false }" + TRAINED)
            + layer("BatchNorm", "a", "a", "param { lr_mult: 0 }" + TESTED),
            3,
        ),
    ],
)
def test_either_phase_may_stand_for_both(phase, between, width):
    text = IMAGE + conv("x", "a", 4, settings=SHARED) + between + dense("a", "y", 2)
    tested, training = trained(text, a=[1]), make_net(text)
    tested.params["a"][1].data[1] = -1
    training.share_with(tested)
    tested.save("tested")
    training.save_hdf5("training")
    files = ["--model=net.prototxt", "--weights=tested,training", "--output=small"]
    assert main(["shrink", *files, "--phase", phase]) == 0

    x = np.random.RandomState(1).standard_normal(tested.blobs["x"].shape)
    for net in (tested, training):
        small = caffe.Net("small.prototxt", net.phase)
        small.copy_from("small.caffemodel", complete=True)
        assert small.blobs["a"].channels == width
        for name, expected in net.forward(x=x).items():
            if net is tested or name != "y":
                assert_close(small.forward(x=x)[name], expected, 1e-5)


@pytest.mark.parametrize(
    "reader",
    [
        layer("Pooling", "p", "g", "pooling_param { pool: AVE global_pooling: true }")
        + dense("g", "y", 2),
        conv("p", "y", 2, "kernel_size: 1"),
    ],
)
def test_a_constant_that_depends_on_the_inputs_size_stays(reader):
    text = inputs(x=(1, 1, 4, 4)) + conv("x", "a", 4)
    text += layer("Pooling", "a", "p", "pooling_param { pool: AVE kernel_size: 3 pad: 1 }")
    widths, kept = shrunk(trained(text + reader, a=[1]))
    assert widths["a"] == 4
    assert "meets padding" in kept["a"][1]


def test_a_saturated_softmax_hides_no_wrong_cut(monkeypatch):
    text = IMAGE + conv("x", "a", 4) + dense("a", "y", 2) + layer("Softmax", "y", "y")
    net = trained(text, a=[1])
    net.params["y"][1].data[0] = 50
    net.params["a"][1].data[1] = 1
    monkeypatch.setattr("pycaffe_lite.sparsity.cutting.Cutter._fold", lambda *_: None)
    with pytest.raises(caffe.CaffeError, match="differs by"):
        caffe.shrink(net, "small")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (layer("Log", "x", "l", "log_param { shift: -5 }") + dense("l", "y", 2), "not finite"),
        (layer("ReLU", "x", "y"), "no Convolution or InnerProduct"),
    ],
)
def test_a_net_that_cannot_be_compared_is_refused(text, message):
    with pytest.raises(caffe.CaffeError, match=message):
        caffe.shrink(trained(IMAGE + text), "small")
    assert not list(Path().glob("small.*"))


def test_data_beside_the_model_is_found_from_any_folder(monkeypatch):
    write_digits("model/digits")
    net = caffe.Net(write("model/net.prototxt", data() + dense("data", "y", 2)), caffe.TEST)
    caffe.shrink(net, "out/small")
    monkeypatch.chdir("out")
    assert caffe.Net("small.prototxt", caffe.TEST).blobs["data"].shape == net.blobs["data"].shape
