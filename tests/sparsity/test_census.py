import json
from pathlib import Path

import pytest

import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
from pycaffe_lite.sparsity.census import Counts
from tests.parity.cases.solvers import NET, settings
from tests.support import conv, dense, inputs, layer, make_net, write, write_digits


def known_net():
    net = make_net(inputs(x=(7, 2, 5, 5)) + conv("x", "a", 3) + dense("a", "$y[", 4))
    a, y = net.params["a"][0].data, net.params["$y["][0].data
    a[...], y[...] = 1, 1
    a[0], a[1, 0, 0], y[0, :2] = 0, -5e-5, 0
    return net


def test_counts():
    report = caffe.measure_sparsity(known_net())
    assert report.layers["a"] == Counts(54, 18, 3, 3, 1, 54 * 9, 36 * 9)
    assert report.total == Counts(54 + 108, 20, 3, 7, 1, 54 * 9 + 108, 36 * 9 + 106)


def test_the_command(capsys):
    for name in ("$a", "b"):
        known_net().save(name)
    command = ["sparsity", "--model", "net.prototxt", "--weights"]
    assert main([*command, "$a", "b", "--json", "--plot", "w.PNG"]) == 0
    assert json.loads(capsys.readouterr().out)["b"]["layers"]["$y["]["zeros"] == 2
    assert Path("w.PNG").read_bytes().startswith(b"\x89PNG")
    assert main([*command, "$a,b"]) == 0
    assert capsys.readouterr().out.count("33.3%") == 2


def test_a_proximal_run_logs_its_zeros_at_each_test(capsys):
    write_digits()
    write("net.prototxt", NET)
    text = settings("SGD", "L1", "fixed").replace("weight_decay: 0.01", "weight_decay: 100")
    text += 'net: "net.prototxt" test_iter: 1 test_interval: 20 regularization_mode: PROXIMAL'
    assert main(["train", "--solver", str(write("solver.prototxt", text))]) == 0
    log = capsys.readouterr().err
    assert "Exact zeros: 0 of 72 weights (0.00%)" in log
    assert "Exact zeros: 72 of 72 weights (100.00%)" in log


def test_depthwise_multiply_adds():
    text = conv("x", "a", 2).replace('"Convolution"', '"DepthwiseConvolution"')
    net = make_net(inputs(x=(7, 2, 5, 5)) + text)
    assert caffe.measure_sparsity(net).total.multiply_adds == 2 * 9 * 9


@pytest.mark.parametrize(
    ("text", "weights", "multiply_adds"),
    [
        (inputs(rate=(), info=(1, 3), x=(8, 4)) + dense("x", "y", 3), 12, 12),
        (inputs(x=(8, 4)) + layer("BN", "x", "y", "bn_param { frozen: true }"), 0, 0),
        (
            inputs(x=(10, 2, 4), go=(10, 2))
            + layer("LSTM", "x go", "h", "recurrent_param { num_output: 3 }"),
            4 * 3 * (4 + 3),
            4 * 3 * (4 + 3) * 10,
        ),
    ],
)
def test_what_a_weight_and_a_sample_are(text, weights, multiply_adds):
    total = caffe.measure_sparsity(make_net(text)).total
    assert (total.weights, total.multiply_adds) == (weights, multiply_adds)
