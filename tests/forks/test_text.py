"""The forks' layers for sequences: Lstm, Transpose, Reverse and ContinuationIndicator."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.export import export_onnx
from tests.forks import test_exports, test_layers
from tests.forks.cases import Case
from tests.forks.recorded import assert_as_recorded, recorded, recorded_net
from tests.forks.runtimes import results_of
from tests.support import XAVIER, assert_close, inputs, layer, make_net, randomize


def lstm(x, cont, wx, wh, bias):
    h = c = np.zeros((x.shape[1], wh.shape[1]))
    outputs = []
    for features, goes_on in zip(x, cont[..., None] != 0, strict=True):
        *gates, g = np.split(features @ wx.T + (goes_on * h) @ wh.T + bias, 4, axis=1)
        i, f, o = 1 / (1 + np.exp(-np.array(gates)))
        c = goes_on * f * c + i * np.tanh(g)
        outputs.append(h := o * np.tanh(c))
    return np.array(outputs)


def on_rows(x, markers, *weights):
    return lstm(x.reshape(4, 2, -1), markers.reshape(4, 2), *weights).reshape(8, -1)


def on_streams(x, *weights):
    return lstm(x.reshape(*x.shape[:2], -1), np.ones(x.shape[:2]), *weights)


ROWS, STREAMS = "lstm_param { num_output: 3 batch_size: 2 }", "lstm_param { num_output: 3 }"
MARKERS = np.array([0, 0, 1, 2, 0, 1, 1, 1])
CASES = [
    Case("Transpose", "transpose_param { dim: [3, 2, 0, 1] }", lambda x: x.transpose(3, 2, 0, 1)),
    Case("Reverse", "", lambda x: x[::-1]),
    Case("Reverse", "reverse_param { axis: 1 }", lambda x: x[:, ::-1]),
    Case("Lstm", ROWS, lambda x, *weights: on_rows(x, np.ones(8), *weights), {"x": (8, 2, 2)}),
    Case("Lstm", ROWS, on_rows, {"x": (8, 3), "markers": MARKERS}),
    Case("Lstm", STREAMS, on_streams, {"x": (4, 2, 3)}),
    Case("Lstm", f'fork: "ocr" {ROWS}', on_streams, {"x": (3, 3, 1, 2)}),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_values_and_gradients(case, backend):
    test_layers.test_formula(case, backend)
    test_layers.test_gradients_are_finite_differences_in_float64(case, backend)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_check_and_export(case):
    test_layers.test_check_takes_them_with_and_without_shapes(case)
    test_exports.test_formula(case, dynamic=None)


@pytest.mark.parametrize("name", ["lstm_1", "reverse_1", "transpose_1"])
def test_as_the_fork_recorded(name, fork_cases):
    assert_as_recorded(fork_cases / name)


def test_each_sequence_feeds_back_its_own_output(fork_cases):
    """The fork's CPU code gives all of them that of the first, so only that one is right."""
    net, fork = recorded_net(fork_cases / "lstm_3"), recorded(fork_cases / "lstm_3")
    x, first = fork["in"]["x"], fork["out"]["h"][::3]
    assert_close(net.forward(x=x)["h"][::3], first, 1e-4)
    rotated = np.roll(x.reshape(4, 3, 3), 1, axis=1).reshape(x.shape)
    assert_close(net.forward(x=rotated)["h"][1::3], first, 1e-4)


def test_markers_carry_the_state_across_passes(backend):
    net = make_net(inputs(x=(4, 3), markers=(4,)) + layer("Lstm", "x markers", "y", ROWS))
    randomize(net.params["y"])
    x, markers = np.random.RandomState(0).standard_normal((8, 3)), np.arange(8) // 2
    halves = [net.forward(x=x[n : n + 4], markers=markers[n : n + 4])["y"].copy() for n in (0, 4)]
    assert_close(np.vstack(halves), on_rows(x, markers, *(w.data for w in net.params["y"])), 1e-5)


def test_clipping_bounds_the_gradients_of_the_gates(backend):
    def of_one_step(bound):
        settings = f"lstm_param {{ num_output: 5 clipping_threshold: {bound} }}"
        net = make_net(
            "force_backward: true " + inputs(x=(1, 3)) + layer("Lstm", "x", "y", settings)
        )
        randomize([net.blobs["x"], *net.params["y"]])
        net.forward()
        net.backward(y=np.full((1, 5), 9))
        return net.params["y"][2].diff

    free = of_one_step(0)
    assert free.min() < -0.1 < 0.1 < free.max()
    assert_close(of_one_step(0.1), free.clip(-0.1, 0.1), 1e-6)


def test_a_reader_in_both_directions_exports_for_any_width():
    cell = f"lstm_param {{ num_output: 4 {XAVIER} }}"
    text = (
        inputs(x=(1, 2, 3, 9))
        + layer("Transpose", "x", "columns", "transpose_param { dim: [3, 0, 1, 2] }")
        + layer("Lstm", "columns", "ahead", cell)
        + layer("Reverse", "ahead", "reversed")
        + layer("Lstm", "reversed", "back", cell)
        + layer("CTCGreedyDecoder", "back", "y")
    )
    caffe.set_random_seed(0)
    net = make_net(text, caffe.TEST)
    export_onnx(net, "net.onnx")
    net.blobs["x"].reshape(3, 2, 3, 20)
    randomize([net.blobs["x"]])
    expected = net.forward()["y"]
    assert (expected > 0).any()
    for runtime, found in results_of(net, {"x": net.blobs["x"].data}).items():
        assert_close(found["y"], expected, 0, runtime)


def test_a_continuation_indicator_becomes_a_constant(backend):
    settings = "continuation_indicator_param { time_step: 3 batch_size: 2 }"
    text = inputs(x=(3, 2)) + layer("ContinuationIndicator", "", "cont", settings)
    net, expected = make_net(text + layer("Eltwise", "x cont", "y")), [[1, 1], [2, 2], [2, 2]]
    assert_close(net.forward(x=np.ones((3, 2)))["y"], expected, 0)
    assert list(export_onnx(net, "net.onnx").inputs) == ["x"]


@pytest.mark.parametrize(
    ("kind", "bottoms", "settings", "message"),
    [
        ("Lstm", "x", "", "needs a num_output"),
        ("Lstm", "x", ROWS, "batch_size 2 must divide"),
        ("Lstm", "x x", STREAMS, "needs 3 markers"),
        ("Lstm", "x", f'fork: "ocr" {STREAMS}', "--fork junhyukoh"),
        ("Transpose", "x", "transpose_param { dim: 1 }", "each axis"),
        ("Reverse", "x", "reverse_param { axis: 2 }", "no axis 2"),
        ("ContinuationIndicator", "", "", "needs a time_step"),
    ],
)
def test_refusals(kind, bottoms, settings, message):
    with pytest.raises(caffe.CaffeError, match=message):
        make_net(inputs(x=(3, 5)) + layer(kind, bottoms, "y", settings))
