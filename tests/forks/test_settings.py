"""The forks' settings on Caffe's own layers, and the types that are left to plug-ins."""

import csv
import re

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.export import export_files
from tests.support import conv, data, inputs, layer, make_net, make_solver, write, write_digits

X = inputs(x=(2, 3, 4, 5))


@pytest.mark.parametrize(
    ("head", "in_layer", "in_block"),
    [
        ('engine: "MKLDNN"', 'engine: "MKL2017"', 'engine: MKLDNN conv_algorithm: "winograd"'),
        ("default_forward_type: FLOAT16 global_grad_scale: 1000", "backward_math: DOUBLE", ""),
        ('mem_param { optimize_test: true exclude_blob: "y" } richness: 1', "", ""),
    ],
)
def test_settings_for_hardware_change_no_result(head, in_layer, in_block):
    def result(text):
        caffe.set_random_seed(0)
        net = make_net(f"force_backward: true {text}")
        y = net.forward(x=np.ones((2, 3, 4, 5)))["y"]
        return y, net.backward(y=y)["x"]

    found = result(f"{head} {X}" + conv("x", "y", 2, f"kernel_size: 3 {in_block}", in_layer))
    np.testing.assert_equal(found, result(X + conv("x", "y", 2)))


def test_a_batch_norms_filler_goes_to_its_scale():
    fillers = "batch_norm_param { filler { value: 2 } bias_filler { value: 3 } }"
    scale = layer("Scale", "y", "y", "scale_param { bias_term: true }")
    net = make_net(X + layer("BatchNorm", "x", "y", fillers) + scale)
    assert len(net.params["y"]) == 3
    assert [set(blob.data) for blob in net.params["scale"]] == [{2}, {3}]


def test_a_concat_that_permutes_and_flattens():
    a, b = np.arange(120.0).reshape(2, 3, 4, 5), -np.arange(24.0).reshape(2, 2, 2, 3)
    concat = layer("Concat", "a b", "y", "concat_param { axis: 1 per_fla_fuse: true }")
    y = make_net(inputs(a=a.shape, b=b.shape) + concat).forward(a=a, b=b)["y"]
    np.testing.assert_equal(y, np.hstack([x.transpose(0, 2, 3, 1).reshape(2, -1) for x in (a, b)]))


@pytest.mark.parametrize(
    "crop", ["crop_height: 5 crop_width: 2 crop_size: 3", "crop_h: 5 crop_w: 2"]
)
def test_oblong_crops(crop):
    images, _ = write_digits()
    found = make_net(data(transform=crop), caffe.TEST).forward()["data"]
    np.testing.assert_equal(found, images[:4, :, 1:6, 2:4])
    places = set()
    for image, found in zip(
        images, make_net(data(batch=23, transform=crop)).forward()["data"], strict=True
    ):
        [place] = [
            (top, left)
            for top, left in np.ndindex(3, 5)
            if (image[:, top : top + 5, left : left + 2] == found).all()
        ]
        places.add(place)
    assert len(places) > 5


@pytest.mark.parametrize(
    ("crop", "message"),
    [
        ("crop_h: 5", "both crop_h and crop_w"),
        ("crop_h: 2 crop_w: 7", "2 x 7 does not fit a 7 x 6"),
    ],
)
def test_bad_oblong_crops(crop, message):
    write_digits()
    with pytest.raises(caffe.CaffeError, match=message):
        make_net(data(transform=crop))


def shuffled(backend="LMDB", batch=10):
    return data(batch=batch, transform="", backend=backend).replace(
        "batch_size", "shuffle: true batch_size"
    )


@pytest.mark.parametrize("kind", ["LMDB", "LEVELDB"])
def test_shuffled_records_come_once_a_round(kind):
    images, _ = write_digits(count=150, backend=kind)
    net = make_net(shuffled(kind, batch=100))
    seen = np.concatenate([net.forward()["data"].copy() for _ in range(3)])
    place = {image.tobytes(): i for i, image in enumerate(images)}
    first, second = np.reshape([place[x.astype(np.uint8).tobytes()] for x in seen], (2, 150))
    assert sorted(first) == sorted(second) == list(range(150))
    assert list(first) not in (list(second), sorted(first))


def test_a_shuffled_run_resumes_exactly():
    write_digits()
    settings = 'lr_policy: "fixed" snapshot_prefix: "s"'
    unbroken = make_solver(shuffled(), settings)
    unbroken.step(3)
    unbroken.snapshot()
    resumed = make_solver(shuffled(), settings)
    resumed.restore("s_iter_3.solverstate")
    for _ in range(4):
        np.testing.assert_equal(resumed.net.forward(), unbroken.net.forward())


def test_absent_types_name_their_fork_and_suggest_no_other_layer(wild):
    with (wild / "needs.tsv").open(encoding="utf-8") as file:
        needs = list(csv.DictReader(file, delimiter="\t"))
    absent = [x for x in needs if x["wanted"] == "no" and "layer " in x["need"]]
    assert len(absent) > 40
    for need in absent:
        kind = need["need"].split()[-1]
        old = f'layers {{ name: "y" type: {kind} }}'
        path = write("net.prototxt", old if need["need"].startswith("V1") else layer(kind, "", "y"))
        if problems := caffe.check(path).problems:
            owner = need["defined_in"].replace("not traced", "")
            assert re.search(f"comes from {owner}.*register_layer", problems[0].message)
            assert "did you mean" not in problems[0].message
        else:
            assert kind in caffe.layer_type_list()


@pytest.mark.parametrize("settings", ["", "correlation_param { pad: 1 }"])
def test_net_and_export_name_an_absent_types_fork(settings):
    text, message = X + layer("Correlation", "x", "y", settings), "comes from twhui/LiteFlowNet"
    make_net(X + conv("x", "y", 2)).save("weights")
    with pytest.raises(caffe.CaffeError, match=message):
        make_net(text)
    with pytest.raises(caffe.CaffeError, match=message):
        export_files("net.prototxt", "weights", "net.onnx")


@pytest.mark.parametrize("text", ["device_id: [3, 1]", "device_id: 3 device_id: 1"])
def test_a_list_of_devices(text):
    solver = make_solver(X, f'lr_policy: "fixed" snapshot_prefix: "device_id: [" {text}')
    assert (solver.param.rank_device_id, solver.param.snapshot_prefix) == ([3, 1], "device_id: [")


def test_weights_that_do_not_fit_may_be_left_out():
    (old := make_net(X + conv("x", "a", 2) + conv("a", "y", 3, "kernel_size: 1"))).save("weights")
    text, settings = (
        X + conv("x", "a", 2) + conv("a", "y", 4, "kernel_size: 1"),
        'lr_policy: "fixed" weights: "weights"',
    )
    with pytest.raises(caffe.CaffeError, match="rename the layer"):
        make_solver(text, settings)
    solver = make_solver(text, f"{settings} ignore_shape_mismatch: true")
    np.testing.assert_equal(solver.net.params["a"][0].data, old.params["a"][0].data)
    assert [(x.copied, x.unloaded) for x in solver.loaded.values()] == [(["a"], ["y"])]
