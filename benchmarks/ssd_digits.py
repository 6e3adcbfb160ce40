"""Runs the commands of docs/tutorials/detector.md, times them, and scores the export too.

Usage: python benchmarks/ssd_digits.py
"""

import re
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import onnxruntime

import pycaffe_lite as caffe
from pycaffe_lite.schema.text import read_net, read_solver

ROOT = Path(__file__).resolve().parents[1]
NET, SOLVER = (f"models/ssd_digits/ssd_digits_{x}.prototxt" for x in ("train_test", "solver"))


def lay_out():
    """Copies what the tutorial needs to the working folder, and returns its commands."""
    for folder in ("examples", "models/ssd_digits"):
        shutil.copytree(ROOT / folder, folder)
    return re.findall(
        r"```sh\n(.*?)\n```", (ROOT / "docs/tutorials/detector.md").read_text("utf-8"), re.DOTALL
    )


def run(command):
    program, *words = command.split()
    module = ["-m", "pycaffe_lite"] if program == "pycaffe-lite" else []
    subprocess.run([sys.executable, *module, *words], check=True)


def scores(weights):
    """The mAP of the net, and that of its export on the same batches."""
    settings = read_solver(SOLVER)
    settings.weights.append(weights)
    solver = caffe.Solver(settings, Path(SOLVER))
    (own,) = solver.test_all()

    net, session = solver.test_nets[0], onnxruntime.InferenceSession("ssd_digits.onnx")
    transform = read_net(NET).layer[1].transform_param

    def replace_detections(position):
        if net.core_layers[position].name == "detection_out":
            pixels = net.blobs["data"].data / transform.scale + np.float32(transform.mean_value[0])
            rows = session.run(None, {"data": pixels})[0]
            net.blobs["detection_out"].reshape(*rows.shape)
            net.blobs["detection_out"].data[...] = rows

    net.after_forward(replace_detections)
    (exported,) = solver.test_all()
    return own["detection_eval"], exported["detection_eval"]


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        times = []
        for step in lay_out():
            start = perf_counter()
            for line in step.splitlines():
                run(line)
            times.append(perf_counter() - start)
        in_net, in_onnx = scores(str(next(Path("snapshots").glob("*.caffemodel"))))
    print(f"The steps took {', '.join(f'{x:.0f}' for x in times)} s, or {sum(times):.0f} s in all")
    print(f"mAP {in_net:.4f} in the net, and {in_onnx:.4f} in ONNX Runtime")
