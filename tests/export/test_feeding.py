"""What a file tells about itself, and what it takes."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import pycaffe_lite as caffe
from tests.export.shipping import BODY, classifier, detector, export, run_file, softmax
from tests.support import assert_close, inputs, write


def metadata():
    return {entry.key: entry.value for entry in onnx.load("net.onnx").metadata_props}


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ([], "subtract 90.0, 110.0, 130.0 (blue, green, red) and multiply by 0.01 yourself"),
        (["--preprocess"], "values    pixels from 0 to 255\n"),
        (["--mean=1"], "but the file does not multiply by 0.01"),
        (["--channel_order=1,2,0"], "channels  red, blue, green\n"),
    ],
)
def test_an_export_says_how_to_feed_it(flags, advice, capsys):
    classifier()
    assert export(*flags) == 0
    assert advice in capsys.readouterr().out.partition("How to feed 'data'")[2]


def test_it_says_what_a_deploy_net_does_not_tell(capsys):
    classifier()
    write("net.prototxt", inputs(data=(1, 3, 6, 6)) + BODY)
    assert export() == 0
    assert "the net does not tell their range, mean or scale" in capsys.readouterr().out


def test_bytes_come_channels_last_with_the_preprocessing_built_in():
    images, _, scores = classifier()
    assert export("--uint8", "--channel_order=2,1,0") == 0
    rgb = np.ascontiguousarray(images[:, ::-1].transpose(0, 2, 3, 1))
    assert_close(run_file(rgb)[0], softmax(scores), 1e-5)


def test_the_file_has_its_shapes_and_its_producer():
    classifier()
    assert export() == 0
    model = onnx.load("net.onnx")
    shapes = {x.name: x.type.tensor_type.shape.dim for x in model.graph.value_info}
    assert [n.dim_param or n.dim_value for n in shapes["a"]] == ["batch", 8, 4, 4]
    assert shapes.keys() == {node.output[0] for node in model.graph.node} - {"prob"}
    assert model.producer_version == caffe.__version__
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_labels_are_text_in_any_convention(capsys):
    classifier()
    Path("names").write_bytes("\ufeff007\r\n\r\n 1e3 \r\n猫\r\na, b\r\nnull".encode())
    assert export("--labels=names") == 0
    assert json.loads(metadata()["labels"]) == ["007", "1e3", "猫", "a, b", "null"]
    write("names", "a\nb\n")
    assert export("--labels=names") == 1
    assert "names has 2 names, but the net has 5 classes" in capsys.readouterr().err
    assert export("--labels=names", "--output=names") == 1
    assert "is also an input" in capsys.readouterr().err


@pytest.mark.parametrize(
    "text",
    ["cell", "background\ncell", '# A map\nitem { name: "/m/1" label: 1 display_name: "cell" }'],
)
def test_a_detectors_labels_need_no_background(text):
    detector()
    assert export(f"--labels={write('names', text)}", "--fixed_batch") == 0
    assert json.loads(metadata()["labels"]) == ["background", "cell"]
