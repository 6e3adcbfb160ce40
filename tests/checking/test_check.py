import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.checking.parsing import Prototxt
from pycaffe_lite.cli.main import main
from pycaffe_lite.data.mean import write_mean
from pycaffe_lite.errors import FileError
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import parse_file
from tests.parity.families import FAMILIES
from tests.support import conv, data, dense, inputs, layer, make_net, write, write_digits

KINDS = (pb.NetParameter, pb.SolverParameter)
BROKEN = [
    (layer("ReLU", "data", "r", "relu_parm { a { b: [1] } }"), "did you mean 'relu_param'"),
    (layer("Relu", "r", "s"), "unknown type 'Relu'; did you mean 'ReLU'"),
    (conv("data", "c", 2, "kernel_size: 3 strid: 1"), "no field 'strid'; did you mean 'stride'"),
    (layer("TanH", "datta", "t"), "makes its bottom 'datta'; did you mean 'data'"),
    (conv("data", "d", 2, "stride: 1"), "kernel_size is missing"),
    (layer("InnerProduct", "s", "e"), "needs a num_output"),
    (dense("data", "f", 2).replace("xavier", "xaver"), "weight_filler: .*did you mean 'xavier'"),
    (dense("data", "g", 2, "param {} param {} param {}"), "3 param blocks, but 2 blobs"),
    (layer("TanH", "data", "c", name="again"), "already makes top 'c'"),
    (layer("TanH", "data label", "h"), "2 bottoms, but takes 1"),
    (layer("TanH", "data", "i", "include { phase: Test }"), "did you mean 'TEST'"),
    (layer("TanH", "data", "j", "include {} exclude {}"), "not both"),
    (layer("TanH", "data", "k", "loss_weight: x"), "parse float"),
    (layer("TanH", "data", "l", "relu_param {} relu_param {}"), "a second relu_param"),
]


def check(text, **options):
    return caffe.check(write("net.prototxt", text), **options)


def tops(report):
    return {name: shape for layer in report.nets[0].layers for name, shape in layer.tops.items()}


@pytest.mark.parametrize("has_data", [True, False])
def test_every_problem_is_reported_once_at_its_line(has_data):
    if has_data:
        write_digits()
    problems = check(data() + "".join(text for text, _ in BROKEN)).problems
    assert [problem.line for problem in problems] == list(range(2, len(BROKEN) + 2))
    for problem, (_, message) in zip(problems, BROKEN, strict=True):
        assert re.search(message, problem.message)


def test_problems_between_layers():
    shared = 'param { name: "w" }'
    text = inputs(x=(2, 3)) + dense("x", "a", 4, shared) + dense("x", "b", 5, shared)
    text += layer("Eltwise", "a b", "sum") + dense("sum", "c", 1) + dense("b", "b", 1)
    messages = [problem.message for problem in check(text).problems]
    expected = ["shared param 'w'", "'sum' .*(2, 4)", "overwrites 'b'", "in place"]
    assert len(messages) == len(expected)
    assert all(map(re.search, expected, messages))


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("\nlayer { relu_param {\n}\nlayer { }", 2, "this { is never closed"),
        ("layer { }\n}", 2, "expected a field's name, not }"),
        ("layer { top: [\n", 1, "this [ is never closed"),
        ("", None, "the net has no layers in phase TRAIN"),
    ],
)
def test_a_broken_structure_gives_one_problem(text, line, message):
    assert [(problem.line, problem.message) for problem in check(text).problems] == [
        (line, message)
    ]


def test_a_name_in_another_encoding_is_no_problem():
    Path("net").write_bytes(b'name: "caf\xe9"\n' + inputs(x=(1,)).encode())
    report = caffe.check("net")
    assert (report.problems, report.nets[0].title) == ([], "caf\ufffde9, TRAIN and TEST")


def test_an_old_nets_layers_keep_their_lines():
    text = """input: "x" input_dim: [1, 1, 4, 4]
        layers { bottom: "x" top: "p" layer { type: "padding" pad: 1 } }
        layers { bottom: "p" top: "y" layer { type: "conv" kernelsize: 3 } }
        layers { bottom: "y" top: "z" layer { type: "relu" } }"""
    assert [problem.line for problem in check(text).problems] == [3]


def test_parameters_and_multiply_adds():
    shared = 'param { name: "w" }'
    text = inputs(x=(2, 4, 7, 7), cont=(2, 6)) + conv("x", "c", 6, "kernel_size: 3 group: 2")
    text += conv("c", "up", 3, "kernel_size: 2 stride: 2").replace("Conv", "Deconv")
    text += dense("c", "a", 9, shared) + dense("c", "b", 9, shared)
    text += layer("LSTM", "c cont", "h", "recurrent_param { num_output: 2 }")
    assert [(x.parameters, x.multiply_adds) for x in check(text).nets[0].layers[1:]] == [
        (6 * 2 * 9 + 6, 2 * 25 * 6 * 2 * 9),
        (6 * 3 * 4 + 3, 2 * 25 * 6 * 3 * 4),
        (150 * 9 + 9, 2 * 150 * 9),
        (9, 2 * 150 * 9),
        (8 * 25 + 8 + 8 * 2, 2 * 6 * (8 * 25 + 8 * 2)),
    ]


IMAGES = 'image_data_param { source: "s" batch_size: 4 new_height: 5 new_width: 6 is_color: false }'


@pytest.mark.parametrize(
    ("source", "shapes", "expected"),
    [
        (data(), {}, None),
        (data(transform="crop_size: 5"), {}, (4, 3, 5, 5)),
        (data(transform="crop_size: 5 mean_value: [1, 2]"), {}, (4, 2, 5, 5)),
        (data(transform='mean_file: "mean"'), {}, (4, 2, 8, 9)),
        (data(transform='crop_size: 5 force_gray: true mean_file: "gone"'), {}, (4, 1, 5, 5)),
        (layer("ImageData", "", "data label", IMAGES), {}, (4, 1, 5, 6)),
        (data(), {"data": [7, 1, 2, 3]}, (7, 1, 2, 3)),
    ],
)
def test_shapes_without_the_data(source, shapes, expected):
    write_mean("mean", np.zeros((2, 8, 9)))
    text = source + dense("data", "y", 3) + layer("SoftmaxWithLoss", "y label", "loss")
    report = check(text, shapes=shapes)
    assert not report.problems
    assert "cannot find" in report.notes[0].message
    assert tops(report)["data"] == expected
    assert tops(report)["y"] == (expected and (expected[0], 3))


def test_a_solver_is_checked_with_its_nets():
    text = inputs(x=(1, 3)) + dense("x", "a", 2, "include { phase: TRAIN }")
    write("net", text + dense("x", "a", 3, "include { phase: TEST }") + layer("Tanh", "a", "b"))
    settings = 'net: "net" test_iter: 1 test_interval: 1 base_rl: 1 type: "adam" iter_size: 0 '
    report = check(settings + 'regularization_type: "L3" lr_policy: "step" average_loss: 0')
    expected = ["net:4: .*'TanH'", "iter_size", "average_loss", "'L3'", "mean 'Adam'", "stepsize"]
    expected += [r"test net #0: layer 'a' has blobs of shape \[\(3, 3", ":1: .*mean 'base_lr'"]
    assert len(report.problems) == len(expected)
    assert all(map(re.search, expected, map(str, report.problems)))


def test_a_huge_net_takes_no_memory_and_no_random_numbers():
    text = inputs(x=(1000, 40000)) + dense("x", "y", 40000)
    caffe.set_random_seed(1)
    tracemalloc.start()
    report = check(text)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert report.nets[0].layers[1].parameters == 40001 * 40000
    assert peak < 20e6
    after = make_net(inputs(x=(1, 2)) + dense("x", "y", 2)).params["y"][0].data
    caffe.set_random_seed(1)
    np.testing.assert_equal(caffe.Net("net.prototxt", 0).params["y"][0].data, after)


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_nets_that_caffe_runs_have_no_problems_with_or_without_shapes(family):
    family.prepare()
    for case in family.cases(6)[:6]:
        state = {"level": case.get("level", 0), "stages": case.get("stages", [])}
        phase = case.get("phase", caffe.TRAIN)
        report, net = (
            check(case["net"], phase=phase, **state),
            make_net(case["net"], phase, **state),
        )
        assert not report.problems
        assert tops(report).items() <= {name: x.shape for name, x in net.blobs.items()}.items()
        shapeless = re.sub(r"input_param {( shape {[^}]*})* }", "", case["net"])
        assert not check(shapeless, phase=phase, **state).problems


def test_published_files_are_read_as_protobuf_reads_them(zoo):
    paths = sorted(zoo.glob("**/*.prototxt"))
    assert paths
    for path in paths:
        source = Prototxt(path, KINDS)
        assert source.is_solver == ("solver" in path.name), path
        try:
            assert source.message == parse_file(path, type(source.message)()), path
            assert not source.problems
        except FileError as error:
            assert str(source.problems[0]) == str(error)


def test_the_command(capsys):
    write("net", data() + dense("data", "y\\n", 1000))
    assert main(["check", "net"]) == 0
    assert "add --shape data=N,...\n" in capsys.readouterr().out
    assert main(["check", "net", "--shape", "data=2x3"]) == 0
    assert re.search(r"y\\n +InnerProduct +2 x 1000 +4,000 +6,000\n", capsys.readouterr().out)
    assert main(["check", "net", "--shape", "dat=2,3"]) == 1
    assert "no blob 'dat' to shape; did you mean 'data'" in capsys.readouterr().err
    Path("net").write_text("a: 1\nb: 2\n" + inputs(x=(1,)))
    assert main(["check", "net"]) == 1
    assert "net has 2 problems" in capsys.readouterr().err


def test_every_bad_setting_of_a_solver_is_listed():
    write("net.prototxt", inputs(x=(1, 2)))
    settings = 'type: "Adam" momentum: 1 momentum2: 2 lr_policy: "step" gamma: -1'
    report = caffe.check(write("solver.prototxt", f'net: "net.prototxt" {settings}'))
    expected = ["a momentum of", "a momentum2 of", "gamma", "stepsize"]
    assert [x for x in expected for problem in report.problems if x in problem.message] == expected
