"""The commands of docs/tutorials/detector.md, on a few pictures."""

import runpy
import sys
from pathlib import Path

import onnxruntime
import pytest
from PIL import Image

import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
from pycaffe_lite.export import export_files
from pycaffe_lite.schema.text import read_net, write_prototxt
from tests.support import ROOT

ITERATIONS = 30


def test_it_leads_from_pictures_to_an_export_that_scores_as_the_net_does(monkeypatch):
    tutorial = runpy.run_path(ROOT / "benchmarks/ssd_digits.py")
    commands = "\n".join(tutorial["lay_out"]())
    shorter = {"5000": 4, "500": 4, "2000": ITERATIONS, "iterations 50": "iterations 1"}
    shorter["scenes/test.txt"] = "scenes/train.txt"  # So short a run can only learn by heart.
    for old, new in shorter.items():
        commands = commands.replace(old, str(new))
    for file, old, new in [
        ("SOLVER", "max_iter: 2000", f"max_iter: {ITERATIONS}"),
        ("SOLVER", "test_iter: 50", "test_iter: 1"),
        ("NET", "batch_size: 16", "batch_size: 4"),
        ("NET", "batch_size: 10", "batch_size: 4"),
    ]:
        Path(tutorial[file]).write_text(Path(tutorial[file]).read_text().replace(old, new))

    for program, *words in map(str.split, commands.splitlines()):
        if program == "python":
            monkeypatch.setattr(sys, "argv", words)
            runpy.run_path(words[0], run_name="__main__")
        else:
            assert main(words) == 0
    weights = f"snapshots/ssd_digits_iter_{ITERATIONS}.caffemodel"
    in_net, in_onnx = tutorial["scores"](weights)
    assert in_net > 0.2
    assert in_onnx == pytest.approx(in_net, abs=1e-4)
    with Image.open("data/boxes/0000.png") as picture:
        assert picture.size == (512, 512)

    spec = read_net(tutorial["NET"])
    for layer in [x for x in spec.layer if x.include and x.include[0].phase == caffe.TEST]:
        spec.layer.remove(layer)
    write_prototxt("train.prototxt", spec)
    export_files("train.prototxt", weights, "raw.onnx")
    outputs = onnxruntime.InferenceSession("raw.onnx").get_outputs()
    assert {output.name for output in outputs} == {"loc", "conf", "priors"}
