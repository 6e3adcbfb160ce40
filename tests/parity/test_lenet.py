"""BVLC's own LeNet example, on databases that real Caffe wrote."""

import re

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
from pycaffe_lite.data import mnist
from pycaffe_lite.export.verify import open_session
from tests.parity.bvlc_examples import MNIST, lay_out, seeded_solver
from tests.support import weights_of

SOLVER = MNIST / "lenet_solver.prototxt"


@pytest.fixture(autouse=True)
def example(in_scratch_folder, zoo, mnist_dir, real_caffe):
    lay_out(MNIST, zoo, mnist_dir, real_caffe)


def test_a_seed_gives_caffes_weights_bit_for_bit(real_caffe):
    solver = seeded_solver(SOLVER, test_iter=3, max_iter=0, snapshot=0)
    real_caffe.run("caffe", "train", "-solver", solver)
    theirs = MNIST / "lenet_iter_0.caffemodel"
    expected = weights_of(caffe.Net(MNIST / "lenet.prototxt", caffe.TEST, weights=theirs))
    assert expected[0].any()
    np.testing.assert_equal(weights_of(caffe.get_solver(solver).net), expected)


def solving_lines(log):
    """Each line's words and its numbers, from the start of solving, less timings."""
    log = re.sub(r"\(\S+ iter/s, \S+s/", "(", log[log.index("] Solving ") :])
    lines = re.findall(r"\] (Iteration .*| +(?:Train|Test) net .*|Snapshotting .*)", log)
    number = r"\d+\.?\d*(?:e-\d+)?"
    return [
        (re.sub(number, "#", line), list(map(float, re.findall(number, line)))) for line in lines
    ]


def caffes_accuracy(real_caffe, iteration, batches):
    """Of our snapshot, on a slice of the test batches."""
    model = MNIST / "lenet_train_test.prototxt"
    weights = MNIST / f"lenet_iter_{iteration}.caffemodel"
    flags = f"-model={model}", f"-weights={weights}", f"-iterations={batches.stop}"
    log = real_caffe.run("caffe", "test", *flags)
    return np.float64(re.findall(r"Batch \d+, accuracy = (\S+)", log)[batches]).mean()


@pytest.mark.parametrize("kernels", ["cpu", "numpy"])
def test_the_log_is_caffes_for_twenty_iterations(kernels, real_caffe, capsys):
    solver = seeded_solver(
        SOLVER, test_iter=3, max_iter=20, display=1, test_interval=10, snapshot=10
    )
    theirs = solving_lines(real_caffe.run("caffe", "train", "-solver", solver))
    assert main(["train", "-solver", str(solver), "--backend", kernels]) == 0
    ours = solving_lines(capsys.readouterr().err)
    assert len(theirs) > 70
    assert [words for words, _ in ours] == [words for words, _ in theirs]
    # An accuracy jumps by 1/300 when one image crosses over, as happens here between Caffe's own
    # runs on different BLAS kernels. So after training, Caffe scores the weights that we scored.
    _, *trained = (numbers for words, numbers in theirs if "accuracy" in words)
    for test, numbers in enumerate(trained, start=1):
        numbers[-1] = caffes_accuracy(real_caffe, 10 * test, slice(3 * test, 3 * test + 3))
    for (words, found), (_, expected) in zip(ours, theirs, strict=True):
        assert found == pytest.approx(expected, abs=1e-3), words


def last_accuracy(log):
    return float(re.findall(r"accuracy = (\S+)", log)[-1])


def test_the_whole_job(real_caffe, mnist_dir, capsys):
    caffe.set_random_seed(1)  # The solver file stays unedited.
    assert main(["train", f"--solver={SOLVER}"]) == 0
    accuracy = last_accuracy(capsys.readouterr().err)
    assert accuracy == pytest.approx(0.99, abs=0.002)

    weights = f"--weights={MNIST}/lenet_iter_10000.caffemodel"
    scoring = ["test", f"--model={MNIST}/lenet_train_test.prototxt", weights, "--iterations=100"]
    assert last_accuracy(real_caffe.run("caffe", *scoring)) == pytest.approx(accuracy, abs=1e-5)

    assert main(["export", f"--model={MNIST}/lenet.prototxt", weights, "--output=x.onnx"]) == 0
    _, digits = mnist.read_folder(mnist_dir)
    (scores,) = open_session("x.onnx").run(None, {"data": digits.images / np.float32(256)})
    assert np.mean(scores.argmax(axis=1) == digits.labels) == pytest.approx(accuracy, abs=1e-5)
