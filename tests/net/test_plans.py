"""Inference through compiled plans, against the reference kernels in float64."""

import gc
import random
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
from google.protobuf import text_format

import pycaffe_lite as caffe
from pycaffe_lite import backends
from pycaffe_lite.backends.cpu import packed
from pycaffe_lite.backends.cpu.plan import products
from pycaffe_lite.backends.reference import Backend
from pycaffe_lite.schema import messages as pb
from tests.support import assert_close, inputs, layer, weights_of

WIDTHS = [1, 2, 3, 8, 10, 16, 17, 33, 48, 65, 130]


def conv(bottom, top, filters, kernel=3, more="pad: 1"):
    settings = f"convolution_param {{ num_output: {filters} kernel_size: {kernel} {more} }}"
    return layer("Convolution", bottom, top, settings, top)


def normalized(blob):
    kinds = {"BatchNorm": "", "Scale": "scale_param { bias_term: true }", "PReLU": ""}
    return "".join(layer(kind, blob, blob, text, blob + kind) for kind, text in kinds.items())


MIXED = (
    inputs(x=(2, 3, 12, 12))
    + conv("x", "a", 32)
    + normalized("a")
    + conv("a", "b", 32)
    + layer("BatchNorm", "b", "c", "", "c")
    + layer("Eltwise", "a c", "d", "", "d")
    + layer("ReLU", "d", "e", "", "e")
    + conv("e", "f", 5, 1, "")
    + layer("Deconvolution", "e", "g", "convolution_param { num_output: 4 kernel_size: 1 }", "g")
    + layer("TanH", "g", "g", "", "tanh")
    + layer("Concat", "f g", "h", "", "h")
    + layer("InnerProduct", "h", "i", "inner_product_param { num_output: 7 }", "i")
    + layer("Softmax", "i", "y", "", "y")
)


def build(text):
    spec = text_format.Parse(text, pb.NetParameter())
    net, generator = caffe.Net(spec, caffe.TEST), np.random.default_rng(0)
    for blob in (blob for blobs in net.params.values() for blob in blobs):
        fan_in = max(blob.shape[0], blob.count // blob.shape[0])
        values = generator.normal(0, fan_in**-0.5, blob.shape)
        blob.data[...] = np.float32(values if len(blob.shape) > 1 else 0.5 + abs(values))
    return net


def picture(net, seed=0):
    return np.random.default_rng(seed).standard_normal(net.blobs["x"].shape, np.float32)


def everything(net):
    return {name: blob.data.copy() for name, blob in net.blobs.items()}


def expected(text, x, edit=lambda net: None):
    with backends.using(Backend(np, np.float64)):
        edit(net := build(text))
        net.blobs["x"].reshape(*x.shape)
        net.forward(x=x)
        return everything(net)


def assert_all_close(found, right):
    assert found.keys() == right.keys()
    for name, values in right.items():
        assert_close(found[name], values, 2e-5)


@pytest.fixture(params=range(24))
def r(request):
    caffe.set_num_threads([1, 2, 3, 7][request.param % 4])
    yield random.Random(request.param)
    caffe.set_num_threads(None)


@pytest.mark.parametrize("by_winograd", [False, True])
def test_convolutions_of_awkward_sizes(r, by_winograd, monkeypatch):
    monkeypatch.setattr(products, "pays", lambda *given: by_winograd and given[2].kernel != (1, 1))
    groups, kernel = r.choice([1, 1, 2]), r.choice([3, 5])
    channels, filters = (groups * n for n in r.choices(WIDTHS, k=2))
    stride = 1 if by_winograd else r.randint(1, 2)
    window = f"group: {groups} pad: {r.randint(0, kernel)} stride: {stride}"
    text = inputs(x=(r.randint(1, 3), channels, r.randint(5, 21), r.randint(5, 21)))
    text += "".join(conv("x", name, filters, kernel, window) + normalized(name) for name in "abc")
    text += conv("x", "d", filters, kernel, window) + layer("Eltwise", "c d", "e", "", "e")
    net = build(text := text + layer("Concat", "a e b", "y", "", "y"))
    for seed in range(2):
        net.forward(x=(x := picture(net, seed)))
    assert_all_close(everything(net), expected(text, x))


def test_a_product_of_awkward_size(r):
    shape = r.choice([1, 1, 2, 7]), r.choice(WIDTHS), r.randint(1, 5), r.randint(1, 5)
    outputs, transpose = r.choice([*WIDTHS, 700]), r.choice(["true", "false"])
    settings = f"inner_product_param {{ num_output: {outputs} transpose: {transpose} }}"
    text = inputs(x=shape) + layer("ReLU", "x", "a", "", "a")
    net = build(text := text + layer("InnerProduct", "a", "y", settings, "b") + normalized("y"))
    for seed in range(2):
        net.forward(x=(x := picture(net, seed)))
    assert_all_close(everything(net), expected(text, x))


def test_softmax_along_any_axis(r):
    shape = r.choices([1, 2, 3, 17, 70], k=r.randint(2, 3))
    settings = f"softmax_param {{ axis: {r.randrange(len(shape))} }}"
    net = build(text := inputs(x=shape) + layer("Softmax", "x", "y", settings))
    x = picture(net) * r.choice([1, 300])
    assert_close(net.forward(x=x)["y"], expected(text, x)["y"], 2e-5)


def test_inner_blobs_keep_the_values_of_their_pass_whatever_changes_later():
    net = build(MIXED)
    held = [net.params[name][0].data for name in ("a", "aScale", "g")]
    net.forward(x=(x := picture(net)))
    right = expected(MIXED, x)
    for values in (*held, net.params["b"][0].data, net.blobs["x"].data, net.blobs["y"].data):
        values[...] = 7
    net.blobs["x"].reshape(9, 3, 12, 12)
    for name in "gabcdefhi":
        assert_close(net.blobs[name].data, right[name], 2e-5)
    assert (net.blobs["y"].data == 7).all()


@pytest.mark.parametrize("name", ["a", "aBatchNorm", "aScale", "aPReLU", "b", "g", "i"])
@pytest.mark.parametrize("lets_go", [False, True])
def test_a_write_through_a_kept_view_is_seen(name, lets_go):
    def edit(net):
        net.params[name][0].data[1:] *= 2

    net = build(MIXED)
    view = net.params[name][0].data[1:]
    for _ in range(2):
        net.forward(x=(x := picture(net)))
    view *= 2
    if lets_go:
        del view
    net.forward()
    assert_all_close(everything(net), expected(MIXED, x, edit))


def test_weights_are_packed_once_for_all_sizes(monkeypatch):
    packings, pack = [], packed.pack_groups
    monkeypatch.setattr(packed, "pack_groups", lambda *args: packings.append(1) or pack(*args))
    net = build(text := inputs(x=(1, 3, 9, 9)) + conv("x", "y", 4, 1, ""))
    for side in (9, 30, 4, 9, 9):
        net.blobs["x"].reshape(1, 3, side, side)
        x = picture(net, side)
        assert_close(net.forward(x=x)["y"], expected(text, x)["y"], 2e-5)
    assert len(packings) == 1


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("transpose", ["true", "false"])
def test_packed_weights_take_the_place_of_the_plain_ones_which_come_back_exactly(batch, transpose):
    settings = f"inner_product_param {{ num_output: 301 transpose: {transpose} }}"
    text = inputs(x=(batch, 140, 3, 3)) + conv("x", "a", 150, 3, "pad: 1 group: 2")
    text += layer("InnerProduct", "a", "y", settings)
    x, weights = picture(warm := build(text)), weights_of(warm)
    warm.forward()
    tracemalloc.start()
    (net := build(text)).forward(x=x)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 1.6 * sum(w.nbytes for w in weights)
    np.testing.assert_equal(weights_of(deepcopy(net)), weights)
    net.blobs["x"].reshape(*(x := np.concatenate([x, -x])).shape)
    assert_close(net.forward(x=x)["y"], expected(text, x)["y"], 2e-5)
    np.testing.assert_equal(weights_of(net), weights)


def test_looking_at_blobs_changes_no_bit():
    net = build(MIXED)
    net.forward(x=picture(net))
    first = everything(net)
    net.forward()
    np.testing.assert_equal(everything(net), first)
    for name in "bcf":
        other = build(MIXED)
        other.blobs[name].data[...] = 0
        other.forward(x=picture(net))
        np.testing.assert_equal(everything(other), first)


def test_a_blob_outlives_its_net_which_needs_no_garbage_collection():
    net = build(MIXED)
    net.forward(x=(x := picture(net)))
    gc.disable()
    try:
        blob, other = net.blobs["d"], weakref.ref(net.blobs["e"].values.storage)
        del net
        assert other() is None
    finally:
        gc.enable()
    assert_close(blob.data, expected(MIXED, x)["d"], 2e-5)


def test_a_copy_has_the_blobs_and_goes_its_own_way():
    net = build(MIXED)
    net.forward(x=(x := picture(net)))
    twin = deepcopy(net)
    assert_all_close(everything(twin), expected(MIXED, x))
    twin.forward(x=(other := picture(net, 1)))
    assert_all_close(everything(twin), expected(MIXED, other))
    assert_all_close(everything(net), expected(MIXED, x))


def test_nets_compiled_in_one_thread_can_run_in_others_at_once():
    nets = [build(MIXED) for _ in range(3)]
    alone = [net.forward(x=picture(net, seed))["y"].copy() for seed, net in enumerate(nets)]
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda net: [net.forward()["y"].copy() for _ in range(30)], nets)
        np.testing.assert_equal(list(results), [[y] * 30 for y in alone])


def test_ties_stay_ties_where_a_top_shows_them():
    pooling = "pooling_param { pool: MAX kernel_size: 2 stride: 2 }"
    net = build(
        inputs(x=(1, 32, 26, 26))
        + conv("x", "a", 32, 3, "")
        + layer("Pooling", "a", "y at", pooling)
    )
    firsts = np.arange(24 * 24).reshape(24, 24)[::2, ::2]
    assert (net.forward(x=np.full((1, 32, 26, 26), 0.3))["at"] == firsts).all()


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Threshold", ""),
        ("ArgMax", "argmax_param { axis: 1 }"),
        ("Log", "log_param { shift: 1e-8 }"),
        ("Power", "power_param { power: 0.25 }"),
        ("Normalize", "norm_param { across_spatial: false channel_shared: false }"),
        ("Normalize", 'normalize_param { normalize_type: "L1" }'),
    ],
)
def test_a_black_border_has_no_noise_where_a_layer_would_show_it(kind, settings):
    text = inputs(x=(1, 32, 26, 26)) + conv("x", "a", 32, 3, "bias_term: false")
    net = build(text := text + layer("ReLU", "a", "a") + layer(kind, "a", "y", settings))
    (x := 100 * picture(net))[:, :, 13:] = 0
    assert_close(net.forward(x=x)["y"][:, :, 13:], expected(text, x)["y"][:, :, 13:], 2e-5)


def test_a_receptive_field_and_a_deconvolution_have_sharp_edges():
    text = "force_backward: true " + inputs(x=(1, 32, 26, 26)) + conv("x", "a", 32)
    net = build(text + conv("a", "y", 32, 3, "pad: 1 bias_term: false").replace('"Conv', '"Deconv'))
    net.params["a"][1].data[...] = 0
    (dot := np.zeros((1, 32, 26, 26), np.float32))[..., 13, 13] = 1
    for spread in net.forward(x=dot)["y"], net.backward(y=dot)["x"]:
        assert spread.any(axis=1).sum() == 5 * 5


@pytest.mark.parametrize("outlier", [np.nan, np.inf, -3e38, -9999])
def test_an_outlier_stays_within_its_windows(outlier):
    net = build(text := inputs(x=(1, 32, 26, 26)) + conv("x", "a", 32) + conv("a", "y", 32))
    first = net.forward(x=(x := picture(net)))["y"].copy()
    marked, is_far = x.copy(), np.ones((26, 26), bool)
    marked[0, 0, 15, 15], is_far[13:18, 13:18] = outlier, False
    found = net.forward(x=marked)["y"]
    assert_close(found[..., is_far], expected(text, x)["y"][..., is_far], 2e-6)
    np.testing.assert_equal(net.forward(x=x)["y"], first)


def test_batch_norm_keeps_the_digits_beside_a_distant_mean():
    net = build(inputs(x=(1, 2, 1, 2)) + layer("BatchNorm", "x", "y", "", "y"))
    for blob, values in zip(net.params["y"], ([255, 101325], [0, 1], 1), strict=True):
        blob.data[...] = values
    x = np.float32([255, 255, 101325.5, 101324]).reshape(1, 2, 1, 2)
    assert_close(net.forward(x=x)["y"].ravel(), np.array([0, 0, 0.5, -1]), 2e-5)


def test_a_forks_batch_norm_still_normalizes_beside_a_distant_mean():
    net = build(inputs(x=(1, 1, 1, 2)) + layer("BN", "x", "y", "bn_param { frozen: true }", "y"))
    for blob, value in zip(net.params["y"], (2, 1, 101325, 1), strict=True):
        blob.data[...] = value
    x = np.float32([101325.5, 101324]).reshape(1, 1, 1, 2)
    assert_close(net.forward(x=x)["y"].ravel(), np.array([2, -1]), 2e-5)


def test_a_blob_can_serve_as_a_later_layers_weights():
    text = inputs(x=(1, 4), z=(3, 4)) + layer("TanH", "z", "k")
    net = build(
        text + layer("InnerProduct", "x", "y", "inner_product_param { num_output: 3 }", "y")
    )
    net.forward(x=(x := picture(net)), z=np.zeros((3, 4)))
    net.params["y"][0] = net.blobs["k"]
    for z in np.random.default_rng(0).standard_normal((3, 3, 4)):
        assert_close(net.forward(x=x, z=z)["y"], x @ np.tanh(z).T + net.params["y"][1].data, 2e-5)


def test_weights_that_one_plan_watches_can_be_packed_by_another():
    def edit(net):
        net.params["a"][0].data[...] *= 2

    net = build(text := inputs(x=(1, 200, 1, 1)) + conv("x", "a", 200) + conv("a", "y", 3))
    view = net.params["a"][0].data
    net.forward(x=(x := picture(net)))
    view *= 2
    del view
    net.forward(start="a")
    assert_close(net.forward()["y"], expected(text, x, edit)["y"], 2e-5)


def test_an_unwritten_blob_that_grows_is_zeros():
    net = build(MIXED)
    net.forward(x=picture(net))
    net.blobs["x"].reshape(3, 3, 12, 12)
    net.reshape()
    assert not net.blobs["b"].data.any()


def test_a_deep_net_takes_the_memory_of_a_few_blobs():
    chain = "".join(layer("ReLU", f"x{i or ''}", f"x{i + 1}", "", f"r{i}") for i in range(50))
    build(inputs(x=(1, 16, 4, 4)) + chain).forward()
    net = build(inputs(x=(1, 16, 128, 128)) + chain)
    tracemalloc.start()
    net.forward()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * net.blobs["x"].data.nbytes
