"""Each lowering against its layer, on the random cases that hold the layer to real Caffe."""

import re
from itertools import product

import pytest

import pycaffe_lite as caffe
from pycaffe_lite.core.registry import meanings_of
from pycaffe_lite.core.roles import Role
from pycaffe_lite.export.registry import LOWERINGS, kind_of
from pycaffe_lite.graph import Graph
from pycaffe_lite.schema import messages as pb
from tests.export import layer_table
from tests.export.support import (
    assert_exports_right,
    assert_file_matches,
    run,
    run_in_opencv,
    trained,
)
from tests.parity.cases import between, contrast, functions, layers, losses, recurrent, routing
from tests.parity.cases import windows as sliding
from tests.parity.families import Family
from tests.support import assert_close, conv, inputs, layer, make_net

SCORERS = (layers.softmax_with_loss, layers.euclidean_loss, layers.accuracy)
FAMILIES = [
    Family(module, make)
    for module in (between, contrast, functions, layers, recurrent, routing, sliding)
    for make in module.FAMILIES
    if make not in (*SCORERS, recurrent.starting_weights)
] + [Family(losses, losses.embed)]


def assert_opencv_matches(net, feed, report):
    results = run_in_opencv("net.onnx", {n: feed[n] for n in report.inputs}, report.outputs)
    for name, found in zip(report.outputs, results, strict=True):
        assert_close(found, net.blobs[name].data, 1e-4, f"{name} in OpenCV")


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_each_layer_in_onnx_runtime_and_opencv(family):
    cases = family.cases(12)
    for case, dynamic in (*product(cases, [False]), *product(cases[:4], [None])):
        net = trained(re.sub('(name: "it" .*) top: "x"', r'\1 top: "y"', case["net"]))
        report = caffe.export_onnx(net, "net.onnx", dynamic=dynamic)
        feed = run(net, case.get("values"))
        assert_file_matches(net, feed)
        assert_opencv_matches(net, feed, report)


def test_every_layer_that_a_deployed_net_can_hold_has_a_lowering():
    specs = [
        pb.LayerParameter(type=name, fork=fork)
        for name in caffe.layer_type_list()
        for fork in meanings_of(name)
        if name != "Python"
    ]
    deployed = [op.layer for op in Graph(specs).ops if not op.is_a(Role.SCORER | Role.SOURCE)]
    assert set(map(kind_of, deployed)) <= LOWERINGS.keys()


def test_the_manual_lists_the_layers():
    page = layer_table.PAGE.read_text(encoding="utf-8")
    assert page == layer_table.updated(page), "run python -m tests.export.layer_table"


@pytest.mark.parametrize(
    ("method", "tops"), [("MAX", "y"), ("MAX", "y mask"), ("AVE", "y"), ("STOCHASTIC", "y")]
)
@pytest.mark.parametrize("rounding", ["CEIL", "FLOOR"])
def test_pooling_rounds_as_the_net_does_at_any_size(method, tops, rounding):
    compared = 0
    for kernel, stride, pad in product((1, 2, 3, 5), (1, 2, 3), (0, 1, 2)):
        if pad >= kernel or (pad and method == "STOCHASTIC") or stride > kernel:
            continue
        window = f"kernel_size: {kernel} stride: {stride} pad: {pad} round_mode: {rounding}"
        pool = layer("Pooling", "x", tops, f"pooling_param {{ pool: {method} {window} }}")
        net = trained(inputs(x=(1, 2, 8, 8)) + pool)
        report = caffe.export_onnx(net, "net.onnx", dynamic=True)
        for size in (5, 6, 7):
            recipe = {"x": "positive" if method == "STOCHASTIC" else "normal"}
            assert_file_matches(net, feed := run(net, recipe, x=(2, 2, size, 15 - size)))
            assert_opencv_matches(net, feed, report)
            compared += 1
    assert compared > 20


def reshape(dims, settings=""):
    return layer("Reshape", "x", "y", f"reshape_param {{ shape {{ dim: {dims} }} {settings} }}")


@pytest.mark.parametrize(
    "text",
    [
        conv("x", "a", 3, "kernel_size: 3 pad: 6")
        + layer("Pooling", "a", "b", "pooling_param { kernel_size: 2 stride: 2 }")
        + conv("b", "c", 2, "kernel_size: 4 stride: 2").replace('"Conv', '"Deconv')
        + layer("Crop", "c x", "y", "crop_param { offset: 6 }"),
        reshape([0, 2, -1, 0]),
        reshape([2, 2], "axis: 1 num_axes: 1"),
        reshape([-1, 2]),
        layer("Flatten", "x", "y", "flatten_param { axis: 0 end_axis: 2 }"),
        layer("Flatten", "x", "y", "flatten_param { axis: 0 end_axis: 1 }"),
        layer("Tile", "x", "a", "tile_param { axis: 2 tiles: 2 }")
        + layer("Slice", "a", "y z", "slice_param { axis: 2 }"),
        layer("Slice", "x", "y z", "slice_param { axis: 3 slice_point: 2 }"),
        layer("SPP", "x", "y", "spp_param { pyramid_height: 3 }"),
        layer("SPP", "x", "y", "spp_param { pyramid_height: 2 pool: AVE }"),
        layer("Pooling", "x", "y mask", "pooling_param { global_pooling: true }"),
        layer("Reduction", "x", "y", "reduction_param { operation: MEAN axis: 2 }"),
        layer("ArgMax", "x", "y", "argmax_param { top_k: 3 out_max_val: true }"),
        layer("MVN", "x", "y"),
        layer("Im2col", "x", "y", "convolution_param { kernel_size: 2 stride: 2 }"),
        layer("LRN", "x", "y", "lrn_param { norm_region: WITHIN_CHANNEL local_size: 3 }"),
    ],
)
def test_one_file_takes_any_size(text):
    net = trained(inputs(x=(1, 4, 8, 8)) + text)
    report = caffe.export_onnx(net, "net.onnx", dynamic=True)
    assert report.inputs == {"x": ("batch", 4, "height", "width")}
    for shape in ((3, 4, 7, 10), (1, 4, 16, 11)):
        assert_file_matches(net, feed := run(net, x=shape))
        assert_opencv_matches(net, feed, report)


@pytest.mark.parametrize("top_k", [1, 3])
def test_argmax_gives_ties_to_the_highest_index(top_k):
    rank = layer("ArgMax", "x", "y", f"argmax_param {{ axis: 1 top_k: {top_k} }}")
    report = caffe.export_onnx(net := trained(inputs(x=(4, 9)) + rank), "net.onnx")
    assert_file_matches(net, feed := run(net, {"x": 2}))
    assert_opencv_matches(net, feed, report)


@pytest.mark.parametrize("kind", ["RNN", "LSTM"])
def test_a_recurrent_net_takes_any_number_of_steps_and_streams(kind):
    text = inputs(words=(2, 2), cont=(2, 2), image=(2, 5))
    text += layer("Embed", "words", "x", "embed_param { input_dim: 7 num_output: 3 }")
    net = trained(text + layer(kind, "x cont image", "y", "recurrent_param { num_output: 4 }"))
    report = caffe.export_onnx(net, "net.onnx")
    assert (report.inputs["image"], report.outputs) == (("batch", 5), {"y": ("steps", "batch", 4)})
    feed = run(net, {"words": 7, "cont": 2}, words=(9, 4), cont=(9, 4), image=(4, 5))
    assert_file_matches(net, feed)
    assert_opencv_matches(net, feed, report)


def test_constant_dummy_data_is_no_input():
    ones = "dummy_data_param { shape { dim: [2, 3] } data_filler { value: 1.5 } }"
    text = inputs(x=(2, 3)) + layer("DummyData", "", "k", ones) + layer("Eltwise", "x k", "y")
    assert assert_exports_right(trained(text)) == ["Add"]


def test_a_deploy_net_may_ask_for_its_batchs_statistics():
    norm = layer("BatchNorm", "x", "y", "batch_norm_param { use_global_stats: false }")
    net = trained(inputs(x=(3, 2, 4, 4)) + norm)
    caffe.export_onnx(net, "net.onnx")
    assert net.params["y"][2].data == trained(inputs(x=(3, 2, 4, 4)) + norm).params["y"][2].data
    assert_file_matches(net, run(net))


def test_a_batch_norms_own_phase_holds():
    assert_exports_right(trained(inputs(x=(4, 3)) + layer("BatchNorm", "x", "y", "phase: TRAIN")))


def test_a_constant_that_only_training_has():
    settings = (
        "include { phase: TRAIN } dummy_data_param { shape { dim: 2 } data_filler { value: 3 } }"
    )
    text = inputs(x=(2,)) + layer("DummyData", "", "c", settings) + layer("Eltwise", "x c", "y")
    assert assert_exports_right(make_net(text)) == ["Add"]
