"""DetectionEvaluate, and the mean average precision in `train` and `test`."""

import json
import re

import h5py
import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
from pycaffe_lite.errors import FileError, SolverError
from tests.forks.recorded import assert_as_recorded
from tests.support import inputs, layer, make_net, make_solver, write

VERSIONS = ["11point", "MaxIntegral", "Integral"]


def evaluate(settings):
    block = f"detection_evaluate_param {{ {settings} }}"
    return layer("DetectionEvaluate", "detections label", "detection_eval", block)


def test_it_gives_the_rows_that_the_fork_gave(fork_cases, backend):
    folders = list(fork_cases.glob("detection_evaluate_*"))
    assert folders
    for folder in folders:
        assert_as_recorded(folder)


@pytest.fixture
def recording(fork_cases):
    """With a net that reads its batches."""
    case = json.loads((fork_cases / "map_1/map.json").read_text())
    with h5py.File("batches.h5", "w") as file:
        for name in ("detections", "label"):
            file[name] = np.array([batch[name] for batch in case["batches"]], np.float32)[:, None]
    write("list.txt", "batches.h5")
    net = layer(
        "HDF5Data", "", "detections label", 'hdf5_data_param { source: "list.txt" batch_size: 1 }'
    )
    return case, net + evaluate(case["detection_evaluate_param"])


@pytest.mark.parametrize("version", VERSIONS)
def test_train_and_test_log_the_forks_lines(version, recording, capsys):
    case, net = recording
    expected = case["results"][version]
    settings = f'{case["solver"]} ap_version: "{version}" test_interval: 1 lr_policy: "fixed"'
    solver = make_solver(net, f"{settings} max_iter: 0 snapshot_after_train: false")
    assert solver.test_all() == [{"detection_eval": pytest.approx(expected["mAP"], abs=1e-6)}]
    solver.net.save("weights")

    def logged(command):
        assert main(command.split()) == 0
        return re.findall(r"\] (.*(?:class\d|Missing|detection_eval =).*)", capsys.readouterr().err)

    assert logged("train --solver solver.prototxt") == expected["log"]
    flags = f"--iterations 2 --ap_version {version} --show_per_class_result"
    lines = logged(f"test --model net.prototxt --weights weights {flags}")
    assert lines == [*expected["log"][:-1], expected["log"][-1].partition(": ")[2]]


@pytest.mark.parametrize("field", ["eval_type", "ap_version"])
def test_an_unknown_way_to_score_is_refused(field):
    with pytest.raises(SolverError, match=f"{field} is 'best'"):
        make_solver(inputs(x=(1,)), f'lr_policy: "fixed" {field}: "best"')


def verdict(net, image, found, true):
    net.blobs["detections"].data[...] = [image, 1, 0.9, *found]
    net.blobs["label"].data[...] = [image, 1, 0, *true, 0]
    return net.forward()["detection_eval"][0, 0, -1, 3]


def one_pair(settings):
    text = inputs(detections=(1, 1, 1, 7), label=(1, 1, 1, 8))
    return make_net(text + evaluate(f"num_classes: 2 {settings}"), caffe.TEST)


def test_an_image_with_no_detection_still_takes_its_line_of_the_sizes():
    write("sizes.txt", "\ufeffa large one 1000 1000\r\n\r\nsmall 10 10\r\n")
    net = one_pair('name_size_file: "sizes.txt"')
    pair = (
        [0, 0, 0.1, 0.2],
        [0, 0, 0.25, 0.2],
    )  # 0.4 of each other, or 2 / 3.5 with the last pixels.
    assert [verdict(net, 1, *pair), verdict(net, 0, *pair), verdict(net, 1, *pair)] == [1, 0, 1]


def test_boxes_are_cut_to_the_picture_inside_its_padding():
    write("sizes.txt", "wide 500 1000")
    resize = "resize_param { resize_mode: FIT_LARGE_SIZE_AND_PAD height: 64 width: 64 }"
    pair = [0, 0, 1, 0.35], [0, 0.25, 1, 0.35]
    assert verdict(one_pair(f'name_size_file: "sizes.txt" {resize}'), 0, *pair) == 1
    assert verdict(one_pair('name_size_file: "sizes.txt"'), 0, *pair) == 0


def test_a_bad_line_of_the_sizes_is_named():
    write("sizes.txt", "a 5 5\nb 5\n")
    with pytest.raises(FileError, match="line 2: 'b 5' is not a name"):
        one_pair('name_size_file: "sizes.txt"')
