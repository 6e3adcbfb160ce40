"""The data layers whose labels are images."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pycaffe_lite as caffe
from pycaffe_lite.errors import CaffeError, FileError
from tests.forks import built_forks
from tests.support import conv, layer, make_net, make_solver, write

SETTINGS = 'lr_policy: "fixed" snapshot_prefix: "run" random_seed: 3'


def reader(kind, settings="", transform="", source="list.txt", batch=3):
    block = "dense_image_data_param" if kind == "DenseImageData" else "image_data_param"
    settings += " label_type: PIXEL" * (kind == "ImageSegData")
    settings = f'{block} {{ source: "{source}" batch_size: {batch} {settings} }}'
    return layer(kind, "", "data label", f"{settings} transform_param {{ {transform} }}")


RANDOM = {
    "SegNet": reader("DenseImageData", "shuffle: true mirror: true crop_height: 4 crop_width: 6"),
    "SegNet's transform": reader("DenseImageData", "shuffle: true", "mirror: true crop_size: 5"),
    "PSPNet": reader("ImageSegData", "shuffle: true", "crop_size: 7 scale_factors: [1, 0.5, 2]"),
    "HED": reader("ImageLabelmapData", "shuffle: true", "crop_size: 5 mirror: true"),
}


@pytest.fixture(autouse=True)
def images():
    """Five grey images, which are their own labels."""
    pixels = np.random.RandomState(0).randint(0, 256, (5, 8, 12)).astype(np.uint8)
    for i, image in enumerate(pixels):
        Image.fromarray(image).save(f"{i}.png")
    write("list.txt", "".join(f"{i}.png {i}.png\n" for i in range(5)))
    return pixels


def batches(solver, count):
    found = []
    for _ in range(count):
        solver.step(1)
        found.append(np.hstack([solver.net.blobs[name].data for name in ("data", "label")]))
    return np.array(found)


@pytest.mark.parametrize("run", built_forks.READERS, ids=str)
def test_the_forks_own_batches(run):
    run.assert_matches_fork()


@pytest.mark.parametrize("name", ["SegNet", "SegNet's transform"])
def test_labels_are_cropped_and_mirrored_with_their_images(name, images, backend):
    found = batches(make_solver(RANDOM[name], SETTINGS), 12)
    np.testing.assert_array_equal(found[:, :, 0], found[:, :, 3])
    crops = found[:, :, 0].reshape(-1, *found.shape[3:])
    views = np.lib.stride_tricks.sliding_window_view(
        np.stack([images, images[..., ::-1]]), crops.shape[1:], (2, 3)
    )
    places = np.array([np.argwhere((views == crop).all((4, 5)))[0] for crop in crops])
    assert [len(set(column)) for column in places.T] == list(views.shape[:4])


def test_every_scale_factor_is_drawn():
    text = reader("ImageSegData", "ignore_label: 300", "crop_size: 24 scale_factors: [1, 0.5, 2]")
    areas = (batches(make_solver(text, SETTINGS), 8)[:, :, 3] != 300).sum((2, 3))
    assert set(areas.flat) == {4 * 6, 8 * 12, 16 * 24}


@pytest.mark.parametrize(
    ("text", "step"),
    [
        (reader("DenseImageData", "new_height: 8 new_width: 12 label_divide_factor: 4"), 4),
        (reader("ImageSegData", "new_height: 4 new_width: 6"), 2),
    ],
)
def test_smaller_labels_are_picked_and_never_mixed(text, step, images):
    labels = make_net(text).forward()["label"]
    np.testing.assert_array_equal(labels[:, 0], images[:3, ::step, ::step])


@pytest.mark.parametrize("name", RANDOM)
def test_a_resumed_run_reads_what_an_unbroken_one_does(name):
    solver = make_solver(RANDOM[name], SETTINGS)
    solver.step(2)
    solver.snapshot()
    expected = batches(solver, 4)
    resumed = make_solver(RANDOM[name], SETTINGS.replace("3", "4"))
    resumed.restore("run_iter_2.solverstate")
    np.testing.assert_array_equal(batches(resumed, 4), expected)


def test_a_list_as_people_save_it(images):
    Path("set").mkdir()
    Path("1.png").rename("set/my picture.PNG")
    lines = "\ufeff0.png   0.png \r\n\r\nmy picture.PNG\t2.png\r\n"
    Path("set/list.txt").write_bytes(lines.encode())
    found = make_net(reader("DenseImageData", source="set/list.txt", batch=2)).forward()
    np.testing.assert_array_equal(found["data"][:, 0], images[[0, 1]])
    np.testing.assert_array_equal(found["label"][:, 0], images[[0, 2]])


@pytest.mark.parametrize("name", RANDOM)
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (Path.unlink, r"list.txt, line 5: cannot find 'bad.png'"),
        (lambda path: path.write_text("?"), r"list.txt, line 5: 'bad.png': it is not an image"),
        (Image.new("L", (5, 8)).save, r"line 5: 'bad.png': its size is \(8, 5\), but its image's"),
    ],
)
def test_a_bad_file_is_named_and_its_batch_is_not_lost(name, spoil, message):
    good, text = Path("4.png").read_bytes(), RANDOM[name].replace("shuffle: true", "")
    write("list.txt", Path("list.txt").read_text().replace(" 4.png", " bad.png"))
    (bad := Path("bad.png")).write_bytes(good)
    expected = batches(make_solver(text, SETTINGS), 2)[1]
    spoil(bad)
    (solver := make_solver(text, SETTINGS)).step(1)
    with pytest.raises(FileError, match=message):
        solver.step(1)
    bad.write_bytes(good)
    np.testing.assert_array_equal(batches(solver, 1)[0], expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (reader("DenseImageData", source="three.txt"), "line 1: 'a b c' must be the names"),
        (reader("DenseImageData", "crop_height: 9 crop_width: 2"), r"'0.png': a crop of \(9, 2\)"),
        (reader("DenseImageData", "crop_height: 2"), "both crop_height and crop_width"),
        (reader("DenseImageData", "label_divide_factor: 0"), "must be from 1 to"),
        (reader("DenseImageData", "label_divide_factor: 2", "crop_size: 4"), "not both"),
        (reader("ImageSegData").replace("PIXEL", "IMAGE"), "line 1: .* give label_type: PIXEL"),
        (reader("ImageSegData", "", "scale_factors: 2"), "need a crop_size"),
        (reader("ImageSegData", "", "crop_size: 4 scale_factors: 0"), "above 0"),
        (reader("ImageSegData", "", "crop_size: 20 mean_value: [1, 2]"), "2 mean values for 3"),
        (reader("ImageSegData", "", 'mean_file: "mean"'), "no mean_file"),
        (reader("ImageData", "", "scale_factors: 2"), "a setting of ImageSegData only"),
    ],
)
def test_refusals(text, message):
    write("three.txt", "a b c")
    with pytest.raises(CaffeError, match=f"'data'.*{message}"):
        make_net(text)


@pytest.mark.parametrize(
    ("text", "size", "label_size"),
    [
        (RANDOM["SegNet"], (4, 6), (4, 6)),
        (RANDOM["PSPNet"], (7, 7), (7, 7)),
        (
            reader("DenseImageData", "new_height: 8 new_width: 9 label_divide_factor: 4"),
            (8, 9),
            (2, 2),
        ),
        (reader("ImageLabelmapData"), None, None),
    ],
)
def test_check_needs_no_data(text, size, label_size):
    Path("list.txt").unlink()
    report = caffe.check(write("net", text))
    assert not report.problems
    expected = {"data": size and (3, 3, *size), "label": size and (3, 1, *label_size)}
    assert report.nets[0].layers[0].tops == expected


def test_segnets_accuracy_takes_void_labels_as_its_own_files_need(images):
    text = reader("DenseImageData") + layer(
        "Accuracy", "data label", "y", "accuracy_param { top_k: 3 }"
    )
    share = (images[:3] < 3).mean()
    assert 0 < make_net(text).forward()["y"] == pytest.approx(share)


def test_a_segmenter_learns_and_exports(images):
    for i, image in enumerate(images):
        Image.fromarray(image // 128).save(f"{i}_labels.png")
    write("list.txt", "".join(f"{i}.png {i}_labels.png\n" for i in range(5)))
    text = reader("DenseImageData", "mirror: true", "mean_value: 127.5 scale: 0.02")
    weights = "loss_param { weight_by_label_freqs: true class_weighting: [1, 1.2] }"
    text += conv("data", "a", 2, "kernel_size: 1") + layer(
        "SoftmaxWithLoss", "a label", "y", weights
    )
    text += layer("SegAccuracy", "a label", "scores")
    (solver := make_solver(text, f"{SETTINGS} base_lr: 0.5")).step(60)
    assert solver.net.blobs["scores"].data.min() > 0.9
    assert list(caffe.export_onnx(solver.net, "net.onnx").outputs) == ["prob"]
