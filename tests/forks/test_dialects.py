"""Which fork's layer a file means, and that each fork keeps to its folder."""

import re
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
from pycaffe_lite.core import registry
from pycaffe_lite.export import export_files
from pycaffe_lite.layer_types.activations import TanH
from pycaffe_lite.proto import caffe_pb2
from tests.forks import formulas
from tests.support import (
    ROOT,
    assert_close,
    conv,
    data,
    dense,
    inputs,
    layer,
    make_net,
    randomize,
    write,
    write_digits,
)

X = inputs(x=(2, 3, 4, 4))
BARE = layer("BN", "x", "y")
SEGNET = layer("Upsample", "x x", "up")
PSPNET = layer("Interp", "x", "large", "interp_param { zoom_factor: 2 }")
BLOBS = {"segnet": 2, "pspnet": 4}
RELEASED = Path(__file__).parent / "released"
"""What version 0.1 wrote, with its upgrade tool and `Net.save`."""


@pytest.mark.parametrize(
    ("text", "fork", "expected", "reason"),
    [
        (BARE, "segnet", "segnet", "it was asked for"),
        (BARE + SEGNET, "pspnet", "pspnet", "it was asked for"),
        (BARE + SEGNET, None, "segnet", "layer 'up' (Upsample) has two bottoms"),
        (BARE + PSPNET, "bvlc", "pspnet", "layer 'large' has the type Interp"),
        (layer("BN", "x", "y", "bn_param { eps: 1 }") + SEGNET, None, "pspnet", "(BN) has eps"),
        (layer("BN", "x", "y", 'fork: "segnet"') + PSPNET, None, "segnet", "(BN) names it"),
    ],
)
def test_evidence(text, fork, expected, reason):
    assert len(make_net(X + text, fork=fork).params["y"]) == BLOBS[expected]
    report = caffe.check("net.prototxt", fork=fork)
    assert not report.problems
    assert any(expected in x.message and reason in x.message for x in report.notes)


@pytest.mark.parametrize(
    ("text", "fork", "message"),
    [
        (BARE, None, r"give --fork pspnet or --fork segnet or --fork dgd \("),
        (BARE, "bvlc", "give --fork pspnet or --fork segnet"),
        (BARE + SEGNET + PSPNET, None, "give --fork pspnet or --fork segnet"),
        (layer("Upsample", "x", "y") + SEGNET, None, r"give --fork yolo \("),
        (layer("BN", "x", "y", "bn_param { frozen: true }"), "segnet", r"pspnet's \(frozen\) and"),
        (layer("BN", "x", "y", "bn_param { scale_filler { } eps: 1 }"), None, "cannot be both"),
        (layer("BN", "x", "y", 'fork: "ssd"'), None, "must be one of pspnet, dgd, segnet"),
        ("", "segnt", "did you mean 'segnet'"),
    ],
)
def test_refusals(text, fork, message):
    with pytest.raises(caffe.CaffeError, match=message):
        make_net(X + text, fork=fork)
    [problem] = caffe.check("net.prototxt", fork=fork).problems
    assert re.search(message, problem.message)


def test_a_layer_in_doubt_stops_only_what_needs_it():
    make_net(X + conv("x", "a", 2) + layer("BN", "a", "y", "include { phase: TRAIN }"), 1).save("w")
    write("net.prototxt", X + conv("x", "a", 2) + layer("BN", "a", "y"))
    export_files("net.prototxt", "w", "net.onnx", outputs=["a"])
    with pytest.raises(caffe.CaffeError, match="--fork segnet"):
        export_files("net.prototxt", "w", "net.onnx")


@pytest.mark.parametrize("fork", BLOBS)
@pytest.mark.parametrize("save", ["save", "save_hdf5"])
def test_the_weights_are_evidence(fork, save):
    net = make_net(X + BARE, fork=fork)
    net.forward(x=np.random.RandomState(0).rand(2, 3, 4, 4))
    net.params["y"][0].data[...] = 1
    getattr(net, save)("weights")
    assert len(make_net(X + BARE, weights="weights").params["y"]) == BLOBS[fork]
    solver = caffe.get_solver(
        write("s", 'net: "net.prototxt" weights: "weights" lr_policy: "fixed"')
    )
    assert len(solver.net.params["y"]) == BLOBS[fork]
    for command in ("test --iterations 1", "sparsity", "export --output net.onnx"):
        assert main(f"{command} --model net.prototxt --weights weights".split()) == 0


def test_added_fields_act_only_where_they_are_given():
    scaled = layer("BatchNorm", "x", "a", "batch_norm_param { scale_bias: true }")
    plain = layer("BatchNorm", "a", "y", "batch_norm_param { engine: CAFFE scale_bias: false }")
    for fork in (None, "nvcaffe", "bvlc"):
        assert list(map(len, make_net(X + scaled + plain, fork=fork).params.values())) == [5, 3]


def test_yolos_default_scale():
    assert make_net(X + layer("Upsample", "x", "y"), fork="yolo").blobs["y"].shape == (2, 3, 4, 4)


def test_a_usual_meaning_gives_way_to_evidence(monkeypatch):
    def add(fork, **signs):
        cls = type("Squash", (TanH,), {"__module__": f"pycaffe_lite.dialects.{fork}.layers"})
        return registry.register("Squash", **signs)(cls)

    monkeypatch.setitem(registry._MEANINGS, "Squash", {})
    rare, usual = add("segnet"), add("ssd", is_usual=True)
    text = X + layer("Squash", "x", "y")
    for more, fork, expected in ("", None, usual), ("", "segnet", rare), (SEGNET, None, rare):
        assert type(make_net(text + more, fork=fork).layer_dict["y"]) is expected
    with pytest.raises(caffe.CaffeError, match="already registered"):
        add("ssd")


def test_the_flag_serves_every_command(capsys):
    write_digits()
    text = data() + layer("BN", "data", "a") + layer("BatchNorm", "a", "b") + dense("b", "y", 3)
    write("net.prototxt", text + layer("SoftmaxWithLoss", "y label", "loss"))
    settings = 'lr_policy: "fixed" max_iter: 1 snapshot_prefix: "run" test_iter: 1 test_interval: 1'
    write("solver.prototxt", f'net: "net.prototxt" {settings}')
    assert main(["train", "--solver", "solver.prototxt"]) == 1
    assert len(caffe.get_solver("solver.prototxt", fork="pspnet").net.params["a"]) == 4
    model = "--model net.prototxt --weights run_iter_1.caffemodel"
    for line in (
        "train --solver solver.prototxt",
        "check solver.prototxt",
        "time --model net.prototxt --iterations 1",
        f"test {model} --iterations 1",
        f"sparsity {model}",
        f"shrink {model} --output small",
        f"export {model} --output net.onnx",
        "extract_features run_iter_1.caffemodel net.prototxt y features 1 lmdb",
        "draw net.prototxt net.dot",
        "upgrade_net_proto_text net.prototxt new.prototxt",
    ):
        assert main([*line.split(), "-fork", "segnet"]) == 0, capsys.readouterr().err
    for written in ("small.prototxt", "new.prototxt"):
        assert "fork" not in Path(written).read_text()
    assert main(f"test {model} --fork pspnet".split()) == 1


def test_a_named_fork_settles_a_crop():
    text = X + conv("x", "a", 2, "kernel_size: 3 pad: 3") + layer("Crop", "a x", "y")
    make_net(text, fork="hed").save("weights")
    with pytest.raises(caffe.CaffeError, match="--fork bvlc"):
        export_files("net.prototxt", "weights", "net.onnx")
    export_files("net.prototxt", "weights", "net.onnx", fork="bvlc")
    caffe.export_onnx(make_net(text, fork="bvlc"), "net.onnx")


def test_the_upgrade_tool_adds_nothing_to_a_forks_layers():
    text = layer("BatchNorm", "x", "a", "batch_norm_param { bias_filler { } }")
    write("old", text + layer("BN", "a", "y", "bn_param { scale_filler { } }"))
    assert main(["upgrade_net_proto_text", "old", "new"]) == 0
    assert Path("new").read_text().split() == Path("old").read_text().split()


def test_what_the_first_release_wrote():
    model, weights = RELEASED / "net.prototxt", RELEASED / "net.caffemodel"
    net = caffe.Net(model, caffe.TEST, weights=weights)
    randomize([net.blobs["x"]])
    n = np.arange(3.0)
    a = formulas.batch_norm(net.blobs["x"].data.astype(float), n + 4, n + 5, 0.5, n + 1, n + 2)
    b = formulas.batch_norm(a, n + 1, n + 2, 1e-9)
    c = formulas.batch_norm(b, n + 1, n + 2, 0.25, n + 3, n + 4)
    e = np.kron(c, np.ones((2, 2))) / 2
    assert_close(net.forward()["y"], e[..., :6, :6].reshape(2, 3, 2, 3, 2, 3).max((3, 5)), 1e-5)

    assert main(["upgrade_net_proto_text", str(model), "new.prototxt"]) == 0
    assert main(["upgrade_net_proto_binary", str(weights), "new.caffemodel"]) == 0
    stored = caffe_pb2.NetParameter.FromString(Path("new.caffemodel").read_bytes())
    for each in stored.layer:
        each.ClearField("blobs")
        each.ClearField("phase")
    for path in ("new.prototxt", write("stored.prototxt", str(stored))):
        assert "BatchNormScale" not in Path(path).read_text()
        again = caffe.Net(path, caffe.TEST, weights="new.caffemodel")
        assert_close(again.forward(x=net.blobs["x"].data)["y"], net.blobs["y"].data, 0)


def test_net_spec_finds_a_forks_block():
    L, n = caffe.layers, caffe.NetSpec()
    n.x = L.Input(shape={"dim": [1, 2, 5, 5]})
    n.a = L.DepthwiseConvolution(n.x, kernel_size=3)
    n.b = L.BN(L.Normalize(n.a, eps=0.5), bn_mode=caffe_pb2.BNParameter.INFERENCE)
    n.y = L.Upsample(n.b, scale=2)
    assert make_net(str(n.to_proto())).blobs["y"].shape == (1, 2, 6, 6)


def test_no_module_outside_its_folder_names_a_fork():
    package = ROOT / "pycaffe_lite"
    forks = {path.parent.name for path in package.glob("dialects/*/__init__.py")} - {"bvlc"}
    assert {"ssd", "hed"} < forks
    forks.remove("opencv")  # As a library, it is named wherever we match its pixels or serve it.
    tools = {"convert_annoset": "ssd"}
    for path in set(package.rglob("*.py")) - set(package.glob("dialects/*/*.py")):
        named = set(re.findall("[a-z0-9]+", path.read_text(encoding="utf-8").lower())) & forks
        own = path.stem if path.parent.name == "lowerings" else tools.get(path.stem)
        assert named <= {own}, path


def test_net_spec_tells_apart_two_blocks_of_one_message():
    x = caffe.layers.Input(shape={"dim": [1]})
    y = caffe.layers.ReLU6(caffe.layers.ReLU(x, negative_slope=0.5), negative_slope=0.5)
    assert list(caffe.Net(y.to_proto(), caffe.TEST).forward(Input1=[-8]).values()) == [-2]
