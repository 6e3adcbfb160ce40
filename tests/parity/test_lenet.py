"""BVLC's own LeNet example, on databases that real Caffe wrote."""

import gzip
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
from pycaffe_lite.data import mnist
from pycaffe_lite.export.verify import open_session
from tests.support import weights_of, write

EXAMPLE = Path("examples/mnist")


@pytest.fixture(autouse=True)
def example(in_scratch_folder, zoo, mnist_dir, real_caffe):
    EXAMPLE.mkdir(parents=True)
    for source in (zoo / "bvlc" / EXAMPLE).glob("lenet*"):
        shutil.copyfile(source, EXAMPLE / source.name)
    for prefix, name in (("train", "train"), ("t10k", "test")):
        files = [f"{prefix}-images-idx3-ubyte", f"{prefix}-labels-idx1-ubyte"]
        for file in files:
            Path(file).write_bytes(gzip.decompress((mnist_dir / f"{file}.gz").read_bytes()))
        real_caffe.run("convert_mnist_data", *files, EXAMPLE / f"mnist_{name}_lmdb")


def seeded_solver(**changes):
    text = (EXAMPLE / "lenet_solver.prototxt").read_text() + "\nrandom_seed: 1701"
    for field, value in {"solver_mode": "CPU", "test_iter": 3, **changes}.items():
        text = re.sub(rf"(?m)^{field}:.*$", f"{field}: {value}", text)
    return write("seeded.prototxt", text)


def test_a_seed_gives_caffes_weights_bit_for_bit(real_caffe):
    real_caffe.run("caffe", "train", "-solver", seeded_solver(max_iter=0, snapshot=0))
    theirs = EXAMPLE / "lenet_iter_0.caffemodel"
    expected = weights_of(caffe.Net(EXAMPLE / "lenet.prototxt", caffe.TEST, weights=theirs))
    assert expected[0].any()
    np.testing.assert_equal(weights_of(caffe.get_solver("seeded.prototxt").net), expected)


def solving_lines(log):
    """Each line's words and its numbers, from the start of solving, less timings."""
    log = re.sub(r"\(\S+ iter/s, \S+s/", "(", log[log.index("] Solving ") :])
    lines = re.findall(r"\] (Iteration .*| +(?:Train|Test) net .*|Snapshotting .*)", log)
    number = r"\d+\.?\d*(?:e-\d+)?"
    return [
        (re.sub(number, "#", line), list(map(float, re.findall(number, line)))) for line in lines
    ]


@pytest.mark.parametrize("kernels", ["cpu", "numpy"])
def test_the_log_is_caffes_for_twenty_iterations(kernels, real_caffe, capsys):
    solver = seeded_solver(max_iter=20, display=1, test_interval=10)
    theirs = solving_lines(real_caffe.run("caffe", "train", "-solver", solver))
    assert main(["train", "-solver", str(solver), "--backend", kernels]) == 0
    ours = solving_lines(capsys.readouterr().err)
    assert len(theirs) > 70
    assert [words for words, _ in ours] == [words for words, _ in theirs]
    for (words, found), (_, expected) in zip(ours, theirs, strict=True):
        assert found == pytest.approx(expected, abs=1e-3), words


def last_accuracy(log):
    return float(re.findall(r"accuracy = (\S+)", log)[-1])


def test_the_whole_job(real_caffe, mnist_dir, capsys):
    caffe.set_random_seed(1)  # The solver file stays unedited.
    assert main(["train", f"--solver={EXAMPLE}/lenet_solver.prototxt"]) == 0
    accuracy = last_accuracy(capsys.readouterr().err)
    assert accuracy == pytest.approx(0.99, abs=0.002)

    weights = f"--weights={EXAMPLE}/lenet_iter_10000.caffemodel"
    scoring = ["test", f"--model={EXAMPLE}/lenet_train_test.prototxt", weights, "--iterations=100"]
    assert last_accuracy(real_caffe.run("caffe", *scoring)) == pytest.approx(accuracy, abs=1e-5)

    assert main(["export", f"--model={EXAMPLE}/lenet.prototxt", weights, "--output=x.onnx"]) == 0
    _, digits = mnist.read_folder(mnist_dir)
    (scores,) = open_session("x.onnx").run(None, {"data": digits.images / np.float32(256)})
    assert np.mean(scores.argmax(axis=1) == digits.labels) == pytest.approx(accuracy, abs=1e-5)
