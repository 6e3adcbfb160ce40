"""AnnotatedData, and the fork's resizing in the plain readers."""

import json

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.data.images import encode_image
from pycaffe_lite.data.resampling import resample
from pycaffe_lite.dialects.ssd.noise import through_jpeg
from pycaffe_lite.errors import CaffeError
from tests.forks.recorded import recorded, recorded_net
from tests.forks.scenes import AUGMENTED, SAMPLER, annotated, write_scenes
from tests.support import assert_close, data, layer, make_net, make_solver, write, write_digits


def batches(net, count):
    return [{name: x.copy() for name, x in net.forward().items()} for _ in range(count)]


def test_test_batches_are_the_forks(fork_cases, backend):
    folder = fork_cases / "annotated_data_1"
    expected = recorded(folder)
    for found, key in zip(batches(recorded_net(folder), 2), ("out", "out2"), strict=True):
        np.testing.assert_array_equal(found["data"], expected[key]["data"])
        assert_close(found["label"], expected[key]["label"], 1e-6)


def statistics(net, samples):
    """Lists of values, under the names that the fork's summaries have."""
    drawn = batches(net, samples // net.blobs["data"].num)
    rows = [batch["label"][0, 0][batch["label"][0, 0, :, 0] >= 0] for batch in drawn]
    counts = [np.bincount(x[:, 0].astype(int), minlength=net.blobs["data"].num) for x in rows]
    x1, y1, x2, y2 = np.concatenate(rows)[:, 3:7].T
    return {
        "boxes_per_sample": np.concatenate(counts),
        "box_width": x2 - x1,
        "box_height": y2 - y1,
        "box_centre_x": (x1 + x2) / 2,
        "box_centre_y": (y1 + y2) / 2,
        "pixel_mean": np.concatenate([batch["data"].mean((1, 2, 3)) for batch in drawn]),
    }


@pytest.mark.parametrize("number", [2, 3, 4, 5])
def test_training_statistics_are_the_forks_within_the_noise_of_sampling(number, fork_cases):
    folder, samples = fork_cases / f"annotated_data_{number}", 600
    runs = json.loads((folder / "stats.json").read_text())["runs"]
    caffe.set_random_seed(1)
    for name, values in statistics(recorded_net(folder), samples).items():
        mean, std = (np.mean([run[name][key] for run in runs]) for key in ("mean", "std"))
        allowed = 3 * std / np.sqrt(samples)
        assert values.mean() == pytest.approx(mean, abs=allowed), name
        assert values.std() == pytest.approx(std, abs=allowed), name


PAD = "resize_param { resize_mode: FIT_LARGE_SIZE_AND_PAD height: 50 width: 44 }"


@pytest.mark.parametrize(
    ("transform", "settings"),
    [
        ("mirror: true crop_size: 80", ""),
        ("crop_h: 90 crop_w: 70", ""),
        (f"{PAD} mirror: true expand_param {{ max_expand_ratio: 2 }}", SAMPLER),
        ("resize_param { resize_mode: FIT_SMALL_SIZE height: 50 width: 50 }", SAMPLER),
        ("resize_param { height: 64 width: 48 } crop_size: 40", "yolo_data_jitter: 0.4"),
    ],
)
def test_a_box_stays_on_its_object(transform, settings):
    write_scenes(size=(100, 150))
    caffe.set_random_seed(0)
    seen = set()
    for batch in batches(make_net(annotated(transform, settings, batch=1)), 28):
        rows, columns = (batch["data"][0, 0] > 127).nonzero()
        box = batch["label"][0, 0, 0, 3:7] * np.tile(batch["data"].shape[:1:-1], 2)
        if len(rows) > 40:
            edges = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
            np.testing.assert_allclose(box, edges, atol=2.5)  # A crop is cut at whole pixels.
            seen.add(edges)
    assert len(seen) > 14


@pytest.mark.parametrize(
    ("emit", "least"),
    [("", 0), ("emit_constraint { emit_type: MIN_OVERLAP emit_overlap: 0.8 }", 0.8)],
)
def test_an_object_that_is_cut_too_much_is_dropped(emit, least):
    x1, y1, x2, y2 = (write_scenes(count=20) * [60, 40, 60, 40]).T
    shown = (x2.clip(15, 45) - x1.clip(15, 45)) * (y2.clip(5, 35) - y1.clip(5, 35))
    label = make_net(annotated(f"crop_size: 30 {emit}", batch=20), caffe.TEST).forward()["label"]
    kept = np.flatnonzero(shown / ((x2 - x1) * (y2 - y1)) > least)
    assert label[0, 0, :, 0].tolist() == kept.tolist()


def test_a_crop_meets_all_its_constraints_and_a_batch_without_objects_has_a_row_of_filling():
    write_scenes()
    sampler = (
        "batch_sampler {{ sampler {{ min_scale: 0.2 max_scale: 0.3 }} sample_constraint {{ {} }} }}"
    )
    size = "resize_param { height: 8 width: 8 }"
    caffe.set_random_seed(0)
    apart = sampler.format("max_jaccard_overlap: 1 max_object_coverage: 0")
    batch = make_net(annotated(size, apart, batch=7)).forward()
    assert batch["label"].tolist() == [[[[-1] * 8]]]


def test_an_empty_sampler_compresses_an_encoded_image_again_as_in_the_fork():
    write_scenes(encoding="png")
    (plain,), (sampled,) = (
        make_net(annotated("", settings, batch=1), caffe.TEST).forward()["data"]
        for settings in ("", "batch_sampler {}")
    )
    assert (sampled == through_jpeg(plain.astype(np.uint8))).all()
    assert (sampled != plain).any()


def test_a_sample_does_not_depend_on_the_batch_size():
    write_scenes()
    images = []
    for batch in (3, 12):
        caffe.set_random_seed(5)
        net = make_net(annotated(AUGMENTED, SAMPLER, batch))
        images.append(np.concatenate([x["data"] for x in batches(net, 12 // batch)]))
    assert (images[0] == images[1]).all()
    assert (images[0][0] != images[0][7]).any()  # The same record, an epoch later.


@pytest.mark.parametrize(("kind", "reading"), [("BINARYPROTO", ""), ("HDF5", "shuffle: true")])
def test_a_resumed_run_and_an_undone_pass_get_the_same_batches(kind, reading):
    write_scenes(encoding="png")
    net = annotated(AUGMENTED, SAMPLER, reading=reading)
    settings = f'lr_policy: "fixed" snapshot_prefix: "s" snapshot_format: {kind}'
    (solver := make_solver(net, settings)).step(3)
    _, state = solver.snapshot()
    undo = solver.net.core_layers[0].mark()
    expected = batches(solver.net, 3)
    undo()
    (resumed := make_solver(net, settings)).restore(state)
    for other in (solver, resumed):
        np.testing.assert_equal(batches(other.net, 3), expected)


def test_the_plain_readers_resize_too():
    images, _ = write_digits(shape=(3, 7, 6))
    write("list.txt", "0.png 4").with_name("0.png").write_bytes(encode_image(images[0], "png"))
    transform = (
        "resize_param { height: 12 width: 10 interp_mode: CUBIC } crop_size: 8 mean_value: 1"
    )
    listed = f'transform_param {{ {transform} }} image_data_param {{ source: "list.txt" }}'
    for text in data(transform=transform), layer("ImageData", "", "data label", listed):
        found = make_net(text, caffe.TEST).forward()["data"][0]
        assert (found + 1 == resample(images[0], 12, 10, "CUBIC")[:, 2:10, 1:9]).all()


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (annotated(source="digits"), "record '00000000': it is not an AnnotatedDatum"),
        (annotated("", SAMPLER), "does not fit a batch of .* resize_param"),
        (annotated("resize_param { height: 9 }"), "needs a height and a width"),
        (annotated(PAD.replace("LARGE_SIZE_AND_PAD", "SMALL_SIZE")), "batch_size: 1"),
        (annotated("expand_param { prob: 0.5 }"), "max_expand_ratio above 1"),
        (annotated("", "batch_sampler { sampler { max_scale: 2 } }"), "max_scale <= 1"),
        (annotated("distort_param { hue_prob: 1 hue_delta: -3 }"), "0 <= hue_delta"),
        (annotated("noise_param { clahe: true }"), "clahe is not supported"),
        (data(transform="expand_param {}"), "only AnnotatedData takes expand_param"),
    ],
)
def test_mistakes_are_named(net, message):
    write_digits()
    write_scenes()
    caffe.set_random_seed(0)
    with pytest.raises(CaffeError, match=message):
        make_net(net).forward()
