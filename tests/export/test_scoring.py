"""`test --onnx`."""

import re

import numpy as np
import pytest

from pycaffe_lite.cli.main import main
from pycaffe_lite.data.annoset import encode_scene
from pycaffe_lite.data.database import write_database
from pycaffe_lite.schema import messages as pb
from tests.export.shipping import BODY, SCORERS, TRANSFORM, classifier, detector, export, softmax
from tests.forks.scenes import annotated
from tests.support import data, dense, inputs, layer, write


def scored(capsys, iterations=4):
    assert (
        main(["test", "--model=net.prototxt", "--onnx=net.onnx", f"--iterations={iterations}"]) == 0
    )
    log = capsys.readouterr().err
    return {name: float(value) for name, value in re.findall(r"\] (\w+) = (\S+)", log)}, log


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--outputs=scores"],
        ["--preprocess", "--channel_order=1,2,0"],
        ["--uint8", "--fixed_batch", "--shape=data=3,3,6,6"],
    ],
    ids=str,
)
def test_accuracy_and_loss(flags, capsys):
    _, labels, scores = classifier()
    assert export(*flags) == 0
    found, log = scored(capsys)
    loss = -np.log(softmax(scores)[np.arange(len(labels)), labels]).mean()
    assert found == pytest.approx({"accuracy": 0.75, "loss": loss}, 1e-4)
    assert ("has none built in" in log) == (len(flags) < 2)


def test_a_wrong_mean_in_the_file_shows(capsys):
    classifier()
    assert export("--mean=255", "--scale=0.01") == 0
    assert scored(capsys)[0]["accuracy"] < 0.6


def test_a_deploy_nets_file_with_other_names_and_fewer_heads(capsys):
    classifier()
    deploy = inputs(data=(1, 3, 6, 6)) + BODY + layer("Softmax", "scores", "answer")
    write("net.prototxt", deploy.replace('"data"', '"image"'))
    assert export() == 0
    head = dense("a", "early", 5) + layer("SoftmaxWithLoss", "early label", "early_loss")
    write("net.prototxt", data(batch=10, transform=TRANSFORM) + BODY + head + SCORERS)
    found, log = scored(capsys)
    assert (found.keys(), found["accuracy"]) == ({"accuracy", "loss"}, pytest.approx(0.75))
    assert "these need: early_loss" in log


@pytest.mark.parametrize("flags", [[], ["--fixed_batch", "--shape=data=3,3,32,32"]], ids=str)
def test_mean_average_precision(flags, capsys):
    """Each picture has one object. Three of the four are bright, and nothing else is."""
    records = []
    for n in range(4):
        image = np.zeros((3, 32, 32), np.uint8)
        image[:, :8, 8 * n : 8 * n + 8] = 255 * (n != 1)
        datum = pb.Datum(channels=3, height=32, width=32, data=image.tobytes())
        box = np.array([n, 0, n + 1, 1]) / 4
        records.append((b"%08d" % n, encode_scene(datum, [(1, box, False)])))
    write_database("scenes", records)
    settings = "detection_evaluate_param { num_classes: 2 }"
    detector(annotated(), layer("DetectionEvaluate", "found label", "map", settings))
    assert export(*flags) == 0
    assert scored(capsys, 1)[0] == {"map": pytest.approx(0.75)}


def test_what_cannot_be_scored(capsys):
    def error(file="net.onnx"):
        assert main(["test", "--model=net.prototxt", f"--onnx={file}"]) == 1
        return capsys.readouterr().err

    classifier()
    assert "cannot load w.caffemodel" in error("w.caffemodel")
    assert export("--outputs=a") == 0
    assert "no loss or accuracy of the net reads the file's a" in error()
    assert export("--outputs=a", "--shape=data=1,3,8,8") == 0
    assert "takes 'data' as batch x 3 x 8 x 8, but it is (10, 3, 6, 6)" in error()
    write("net.prototxt", inputs(data=(1, 3, 6, 6)) + BODY)
    assert "no data layer in TEST" in error()
