"""What a trained net achieves, and what it costs."""

import zlib
from pathlib import Path
from statistics import median
from timeit import timeit
from typing import NamedTuple

import numpy as np
import onnxruntime

import pycaffe_lite as caffe
from pycaffe_lite.net.evaluation import Evaluation

TEST_BATCHES, LATENCY_BATCH = 100, 64


class Score(NamedTuple):
    accuracy: float
    weights: int
    nonzeros: int
    near_zeros: int
    multiply_adds: int
    kilobytes: float
    zipped_kilobytes: float
    milliseconds: float
    speed_up: float
    """In ONNX Runtime, over the baseline timed in turn with it."""


def load(trained):
    model, weights = trained
    return caffe.Net(model, caffe.TEST, weights=weights)


def accuracy(net):
    evaluation = Evaluation(net)
    for _ in range(TEST_BATCHES):
        evaluation.run_batch()
    return next(output.values[0] for output in evaluation.outputs if output.name == "accuracy")


def runner(net):
    caffe.export_onnx(net, "scored.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # With more, one session's idle threads slow the other.
    session = onnxruntime.InferenceSession("scored.onnx", options)
    feed = {"data": np.random.default_rng(0).random((LATENCY_BATCH, 1, 28, 28), np.float32)}
    return lambda: session.run(None, feed)


def score(net, baseline):
    runners = runner(baseline), runner(net)
    laps = [[timeit(run, number=1) for run in runners] for _ in range(300)]
    baseline_seconds, seconds = np.min(laps, axis=0)
    content, total = Path("scored.onnx").read_bytes(), caffe.measure_sparsity(net).total
    return Score(
        accuracy(net),
        total.weights,
        total.weights - total.zeros,
        total.near_zeros,
        total.multiply_adds,
        len(content) / 1000,
        len(zlib.compress(content)) / 1000,
        1000 * seconds,
        baseline_seconds / seconds,
    )


def median_score(nets, baseline):
    """Each figure's median over seeds."""
    return Score(*map(median, zip(*(score(net, baseline) for net in nets), strict=True)))


def cut_at(net, threshold):
    for blobs in net.params.values():
        blobs[0].data[abs(blobs[0].data) < threshold] = 0
    return net
