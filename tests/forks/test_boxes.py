"""SSD's relatives: their priors and last layers, and how a file shows which it means."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.checking import check
from pycaffe_lite.export import export_onnx
from tests.forks import formulas
from tests.forks.box_cases import (
    CENTRED,
    IN_PIXELS,
    PRIORS,
    RECORDED,
    assert_in_net,
    assert_in_onnx,
)
from tests.forks.recorded import assert_as_recorded
from tests.forks.runtimes import results_of
from tests.support import assert_close, conv, inputs, layer, make_net, randomize, write

NAMES = [name for name in RECORDED if not name.startswith("yolo")]


@pytest.mark.parametrize("name", NAMES)
def test_as_in_the_fork(name, backend):
    assert_in_net(RECORDED[name])


@pytest.mark.parametrize("name", NAMES)
def test_in_onnx(name):
    assert_in_onnx(RECORDED[name])


def test_ssd_cuts_sizes_to_whole_numbers(fork_cases):
    assert_as_recorded(fork_cases / "prior_box_1")


@pytest.mark.parametrize(("fork", "low", "high"), [(None, 10, 20), ("opencv", 10.5, 20.75)])
def test_opencv_keeps_the_fractions(fork, low, high):
    settings = "prior_box_param { min_size: 10.5 max_size: 20.75 step: 8 }"
    text = inputs(x=(1, 1, 2, 3)) + layer("PriorBox", "x x", "y", settings)
    sizes = [(low, low), (np.sqrt(low * high),) * 2]
    expected = formulas.priors((2, 3), (2, 3), (8, 8), sizes, [0.1])
    assert_close(make_net(text, fork=fork).forward()["y"], expected, 1e-6)


@pytest.mark.parametrize("sizes", ["min_size: 10.5 max_size: 20.75", "width: 9.4 height: 15.5"])
def test_priors_as_in_opencv4(sizes, opencv4):
    settings = f"prior_box_param {{ {sizes} clip: false variance: 0.1 }}"
    text = inputs(x=(1, 1, 24, 32)) + conv("x", "grid", 1, "kernel_size: 8 stride: 8")
    net = make_net(text + layer("PriorBox", "grid x", "y", settings), caffe.TEST, fork="opencv")
    net.save("net.caffemodel")
    (expected,) = opencv4.run("net.prototxt", "net.caffemodel", {"x": net.blobs["x"].data}, [])
    assert_close(net.forward()["y"], expected, 1e-5)


def detector(priors, counts, offsets=4, more=""):
    """Two grids, with that many priors for each of their cells."""
    text = inputs(x=(1, 3, 32, 48))
    for i, (settings, count) in enumerate(zip(priors, counts, strict=True)):
        text += conv("x", f"grid{i}", 4, f"kernel_size: 8 stride: {8 << i}")
        text += layer("PriorBox", f"grid{i} x", f"priors{i}", f"prior_box_param {{ {settings} }}")
        for head, each in ((f"offsets{i}", offsets), (f"scores{i}", 2)):
            text += conv(f"grid{i}", f"{head}_map", count * each, "kernel_size: 1")
            text += layer("Permute", f"{head}_map", head, "permute_param { order: [0, 2, 3, 1] }")
            text += layer("Flatten", head, f"{head}_flat")
    for kind in ("offsets", "scores"):
        text += layer("Concat", f"{kind}0_flat {kind}1_flat", kind)
        text += layer("TanH", kind, f"first_{kind}") if kind in more else ""
    text += layer("Concat", "priors0 priors1", "priors", "concat_param { axis: 2 }")
    settings = f"detection_output_param {{ num_classes: 2 {CENTRED} keep_top_k: 20 }}"
    return text + layer("DetectionOutput", f"offsets scores priors {more}", "y", settings)


FACES = "min_size: [32, 64, 128]", "min_size: 256"
TEXT = "min_size: 9.5 aspect_ratio: 3 flip: false", "min_size: 20"
DENSER = [f"{settings} denser_prior_boxes: true" for settings in TEXT]


@pytest.mark.parametrize(
    ("text", "fork", "reason"),
    [
        (detector(FACES, (21, 1)), "faceboxes", "21 priors a cell from layer 'priors0'"),
        (detector(TEXT, (4, 2)), "textboxes", "4 priors a cell from layer 'priors0'"),
        (detector(DENSER, (4, 2), offsets=12), "textboxespp", "denser_prior_boxes"),
        (detector(TEXT, (2, 1), more="first_scores first_offsets"), "refinedet", "five bottoms"),
    ],
    ids=lambda value: value if value.isidentifier() else "",
)
def test_a_net_shows_its_fork(text, fork, reason):
    caffe.set_random_seed(0)
    net, asked = make_net(text, caffe.TEST), make_net(text, caffe.TEST, fork=fork)
    report = check("net.prototxt")
    assert not report.problems
    assert any(f"fork {fork}," in note.message and reason in note.message for note in report.notes)
    assert list(map(type, net.core_layers)) == list(map(type, asked.core_layers))
    export_onnx(net, "net.onnx", dynamic=True)
    net.blobs["x"].reshape(2, 3, 56, 24)
    randomize([net.blobs["x"]])
    for runtime, found in results_of(net, {"x": net.blobs["x"].data}).items():
        assert_close(found["y"], net.forward()["y"], 1e-5, runtime)


def test_the_same_settings_with_the_usual_counts_are_ssd():
    net = make_net(detector(FACES, (3, 1), more="x"))
    assert {each.spec.fork for each in net.core_layers} == {"", "ssd"}


def test_a_flat_fourth_bottom_is_not_ignored():
    text = layer("Flatten", "x", "flat") + layer(
        "DetectionOutput",
        "offsets scores priors flat",
        "y",
        "detection_output_param { num_classes: 2 confidence_threshold: 0.5 }",
    )
    net = make_net(inputs(offsets=(1, 96), scores=(1, 48), priors=PRIORS.shape, x=(1, 48)) + text)
    net.blobs["scores"].data[...], net.blobs["priors"].data[...] = 1, PRIORS
    assert net.forward()["y"].tolist() == [[[[0] + [-1] * 6]]]


@pytest.mark.parametrize(
    "text", [detector(FACES, (21, 2)), detector([f"{p} step: 8" for p in TEXT], (4, 2))], ids=len
)
def test_counts_that_fit_no_fork_are_refused(text):
    (problem,) = check(write("net.prototxt", text)).problems
    assert "priors need offsets of shape" in problem.message


@pytest.mark.parametrize("name", ["textboxes boxes", "textboxespp polygons"])
def test_nothing_found(name):
    net = RECORDED[name].net()
    export_onnx(net, "net.onnx")
    net.blobs["scores"].data[...] = 0
    feed = {name: net.blobs[name].data for name in net.inputs}
    for found in (net.forward(), *results_of(net, feed).values()):
        assert found["y"][0, 0, :, 0].tolist() == [0, 1] and (found["y"][..., 1:] == -1).all()


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("PriorBox", "min_size: 0.3", "cut to 0"),
        ("PriorBox", "min_size: 3 max_size: inf", "max_size must be above 0, and finite"),
        ("PriorBox", "min_size: 3 width: 2 height: 2", "no use for min_size"),
        ("PriorBox", "min_size: 3 fixed_size: 2 density: 1", "no use for min_size"),
        ("PriorBox", "fixed_size: [2, 3] density: 1", "for each fixed_size"),
        ("PriorBox", "width: 1 height: 1 denser_prior_boxes: true", "cannot be both"),
        ("PriorBoxClustered", "width: [2, 3] height: 2", "a width and a height"),
        ("PriorBoxClustered", "width: -1 height: 2", "width must be above 0"),
    ],
)
def test_refused_priors(kind, settings, message):
    settings = f"prior_box_param {{ {settings} }}"
    with pytest.raises(caffe.CaffeError, match=message):
        make_net(inputs(x=(1, 1, 2, 2)) + layer(kind, "x x", "y", settings))


@pytest.mark.parametrize(
    ("more", "settings", "message"),
    [
        ("", "use_polygon: true", "CENTER_SIZE"),
        ("", f"use_polygon: true {CENTRED}", r"offsets of shape \(1, 12\)"),
        ("", "normalized: false", "input_width"),
        ("", "normalized: false input_width: 1 input_height: 1", "variance_encoded_in_target"),
        ("", IN_PIXELS, "5 · regions"),
        ("offsets", "objectness_score: 0.1", "first-stage scores"),
        ("scores scores", "", "first-stage offsets"),
        ("scores offsets", "share_location: false", "needs share_location"),
    ],
)
def test_refused_detectors(more, settings, message):
    settings = f"detection_output_param {{ num_classes: 2 {settings} }}"
    text = layer("DetectionOutput", f"offsets scores priors {more}", "y", settings)
    with pytest.raises(caffe.CaffeError, match=message):
        make_net(inputs(offsets=(1, 4), scores=(1, 2), priors=(1, 2, 4)) + text)
