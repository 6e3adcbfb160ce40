"""`predict`."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
from tests.export.shipping import (
    BODY,
    FILES,
    MEAN,
    SCALE,
    TRANSFORM,
    classifier,
    detector,
    export,
    save_cell,
    softmax,
)
from tests.export.support import trained
from tests.forks.scenes import annotated, write_scenes
from tests.support import data, inputs, layer, write, write_digits


def predicted(capsys, *words):
    capsys.readouterr()
    assert main(["predict", "--json", *words]) == 0
    return json.loads(capsys.readouterr().out)


def assert_ranks(classes, picture):
    """`picture` is BGR, and has the net's size."""
    net = caffe.Net(write("deploy", inputs(data=(1, 3, 6, 6)) + BODY), "w.caffemodel", caffe.TEST)
    scores = net.forward(data=(picture.transpose(2, 0, 1)[None] - MEAN) * SCALE)["scores"]
    expected = softmax(scores)[0]
    assert [x["label"] for x in classes] == list(np.argsort(-expected)[: len(classes)])
    found = [x["score"] for x in classes]
    assert found == pytest.approx(sorted(expected)[::-1][: len(classes)], rel=1e-3)


@pytest.fixture
def picture():
    pixels = np.random.default_rng(1).integers(256, size=(17, 23, 3), dtype=np.uint8)
    cv2.imwrite("picture.png", pixels)
    return pixels


@pytest.mark.parametrize("flags", [None, [], ["--uint8", "--channel_order=1,2,0"]], ids=str)
def test_classes_of_a_picture_of_another_size(flags, picture, capsys):
    classifier()
    assert flags is None or export(*flags) == 0
    source = FILES if flags is None else ["--onnx=net.onnx"]
    names = write("names", "a\nb\nc\nd\ne")
    (result,) = predicted(capsys, *source, "--top=3", f"--labels={names}", "picture.png")
    assert [x["name"] for x in result["classes"]] == [
        "abcde"[x["label"]] for x in result["classes"]
    ]
    assert len(result["classes"]) == 3
    assert_ranks(result["classes"], cv2.resize(picture, (6, 6)))


def test_a_net_that_crops_gets_the_center_at_its_datas_size(picture, capsys):
    write_digits(shape=(3, 10, 9))
    source = data(transform=f"{TRANSFORM} crop_size: 6")
    trained(source + BODY + layer("SoftmaxWithLoss", "scores label", "loss")).save("w.caffemodel")
    (result,) = predicted(capsys, *FILES, "picture.png")
    assert_ranks(result["classes"], cv2.resize(picture, (9, 10))[2:8, 1:7])


def test_a_deploy_net_takes_its_preprocessing_from_flags(picture, capsys):
    trained(inputs(data=(1, 3, 6, 6)) + BODY + layer("Softmax", "scores", "p")).save("w.caffemodel")
    flags = "--mean=90,110,130", "--scale=0.01", "--rgb"
    (result,) = predicted(capsys, *FILES, *flags, "picture.png")
    assert_ranks(result["classes"], cv2.resize(picture, (6, 6))[..., ::-1])
    assert main(["predict", *FILES, "picture.png"]) == 0
    assert "tells no mean or scale" in capsys.readouterr().err


def test_boxes_are_listed_and_drawn(capsys):
    detector()
    assert export("--fixed_batch", f"--labels={write('names', 'cell')}") == 0
    save_cell("in/a.PNG", 3, 1), save_cell("in/a.bmp", 0, 2), write("in/notes.txt", "")
    Image.new("L", (5, 5)).save("in/dark.png")
    results = predicted(capsys, "--onnx=net.onnx", "--output=out", "in")
    boxes = [[(x["name"], x["box"]) for x in result["boxes"]] for result in results]
    assert boxes == [[("cell", [32, 48, 64, 64])], [("cell", [64, 0, 96, 16])], []]
    assert sorted(x.name for x in Path("out").iterdir()) == ["a.png", "a_2.png", "dark.png"]
    drawn = Image.open("out/a.png")  # At four times the size.
    assert [drawn.getpixel((x, 220)) for x in (120, 128, 140)] == [
        (0,) * 3,
        (0, 255, 255),
        (255,) * 3,
    ]
    assert main(["predict", "--onnx=net.onnx", "--output=in", "in"]) == 1
    assert "choose another folder" in capsys.readouterr().err


def test_boxes_come_back_from_a_padded_picture(capsys):
    resizing = "resize_param { height: 32 width: 32 resize_mode: FIT_LARGE_SIZE_AND_PAD }"
    write_scenes()
    detector(annotated(resizing))
    pixels = np.zeros((32, 64), np.uint8)
    pixels[16:, 16:32] = 255
    Image.fromarray(pixels).save("wide.png")
    (result,) = predicted(capsys, *FILES, "wide.png")
    assert [x["box"] for x in result["boxes"]] == [[16, 16, 32, 32]]


def test_refusals(picture, capsys):
    def error(*words):
        assert main(["predict", "--onnx=net.onnx", *words]) == 1
        return capsys.readouterr().err

    classifier()
    assert export("--preprocess") == 0
    assert "net.prototxt: it is not an image" in error("net.prototxt")
    assert "takes plain pixels" in error("--scale=2", "picture.png")
    assert "finds none" in error("--output=out", "picture.png")
    assert "holds no pictures" in error("digits")
    assert export("--outputs=a") == 0
    assert "neither a score for each class nor a list of boxes" in error("picture.png")
