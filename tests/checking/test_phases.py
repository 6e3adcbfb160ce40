"""Which phases `check` holds a net to, and how it names them."""

import pytest

import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
from tests.support import data, dense, inputs, layer, make_net, write

TRAIN, TEST = "include { phase: TRAIN }", "include { phase: TEST }"
ONLY_TEST_FLATTENS = layer("Flatten", "data", "flat", TEST) + dense("flat", "y", 2)


def check(text, **options):
    return caffe.check(write("net.prototxt", text), **options)


@pytest.mark.parametrize(
    "layers",
    [ONLY_TEST_FLATTENS, dense("data", "y", 2) + layer("SoftmaxWithLoss", "y label", "l", TRAIN)],
)
def test_a_deploy_net_need_be_sound_only_in_test(layers):
    make_net(text := inputs(data=(1, 2, 3)) + layers, caffe.TEST).forward()
    report = check(text)
    assert ([net.title for net in report.nets], report.problems) == (["TEST"], [])
    assert "net.prototxt:3: in TRAIN, layer" in str(report.notes[-1])
    (problem,) = check(text, phase=caffe.TRAIN).problems
    assert "in TRAIN, layer" in str(problem)


def test_a_published_deploy_net(zoo):
    assert main(["check", str(zoo / "lrcn_lstm/deploy_lstm.prototxt")]) == 0


def test_a_deploy_nets_own_problem_is_reported_once():
    report = check(inputs(data=(1, 2, 3)) + ONLY_TEST_FLATTENS + layer("Tanh", "y", "z"))
    assert [x.line for x in report.problems + report.notes if "Tanh" in x.message] == [4]
    assert len(report.problems) == 1


@pytest.mark.parametrize(
    ("source", "loss"),
    [
        (data(), ""),
        (inputs(data=(1, 2, 3), label=(1,)), layer("SoftmaxWithLoss", "y label", "l")),
        (inputs(data=(1, 2, 3)) + layer("Input", "", "label", TRAIN), ""),
    ],
)
def test_a_net_for_training_must_be_sound_in_train(source, loss):
    (problem,) = check(source + ONLY_TEST_FLATTENS + loss).problems
    assert "in TRAIN, layer 'y' (InnerProduct): no earlier layer" in str(problem)


@pytest.mark.parametrize("file", ["net", "solver"])
def test_a_problem_of_one_phase_names_it(file):
    broken = [
        layer("Tanh", "data", top, rule) for top, rule in zip("abc", (TRAIN, TEST, ""), strict=True)
    ]
    write("net", data() + "".join(broken))
    write("solver", 'net: "net" test_iter: 1 test_interval: 1 lr_policy: "fixed"')
    starts = [str(problem).partition("layer")[0] for problem in caffe.check(file).problems]
    assert starts == ["net:2: in TRAIN, ", "net:3: in TEST, ", "net:4: "]


@pytest.mark.parametrize(
    ("source", "loss"),
    [
        (layer("VideoData", "", "data"), ""),
        (inputs(data=(1, 2, 3)), layer("FocalLoss", "y", "l", TRAIN)),
    ],
    ids=["source", "loss"],
)
def test_a_net_that_trains_with_an_unknown_type_is_no_deploy_net(source, loss):
    report = check(source + ONLY_TEST_FLATTENS + loss)
    assert any("in TRAIN, layer 'y'" in str(problem) for problem in report.problems)
