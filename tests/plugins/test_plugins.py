"""Layers from outside the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite import plugins
from pycaffe_lite.cli.main import main
from pycaffe_lite.core import registry
from pycaffe_lite.export.registry import LOWERINGS, lowers
from pycaffe_lite.export.verify import open_session
from pycaffe_lite.schema.plugin_blocks import PLUGIN_BLOCKS
from tests.support import (
    assert_close,
    data,
    dense,
    inputs,
    layer,
    make_net,
    make_solver,
    randomize,
    weights_of,
    write,
    write_digits,
)

PACKAGE = Path(__file__).parent / "gain_package"
X = inputs(x=(2, 3))
GAIN = layer("Gain", "x", "y", "gain_param { start: 2.5 }")
CLASSIFIER = (
    data()
    + layer("Gain", "data", "gained", "gain_param { start: 0.5 }")
    + dense("gained", "scores", 3)
    + layer("SoftmaxWithLoss", "scores label", "loss")
)
TRAINING = 'base_lr: 0.01 lr_policy: "fixed" momentum: 0.9 max_iter: 6 snapshot_prefix: "run"'
TRAIN = "train --solver solver.prototxt"
EXPORT = "export --model net.prototxt --weights run_iter_6.caffemodel --output net.onnx"


@pytest.fixture(autouse=True)
def forgetting_plugins():
    tables = registry._MEANINGS, LOWERINGS, PLUGIN_BLOCKS
    before, had_alias = [table.copy() for table in tables], "caffe" in sys.modules
    yield
    for table, content in zip(tables, before, strict=True):
        table.clear()
        table.update(content)
    for name in ["gain_layer"] + ["caffe"] * (not had_alias):
        sys.modules.pop(name, None)
    plugins.load_installed_plugins.cache_clear()


@pytest.fixture
def in_working_folder():
    shutil.copy(PACKAGE / "gain_layer.py", ".")


@pytest.fixture
def gain(in_working_folder):
    plugins.load_plugin("gain_layer")


def write_training_files():
    write_digits()
    write("net.prototxt", CLASSIFIER)
    write("solver.prototxt", f'net: "net.prototxt" {TRAINING}')


def assert_trained_and_exported():
    net = caffe.Net("net.prototxt", caffe.TEST, weights="run_iter_6.caffemodel")
    net.forward()
    (gain,), (weights, bias) = ([blob.data for blob in blobs] for blobs in net.params.values())
    assert gain != 0.5
    powers = np.exp(gain * net.blobs["data"].data.reshape(4, -1) @ weights.T + bias)
    [found] = open_session("net.onnx").run(["prob"], {"data": net.blobs["data"].data})
    assert_close(found, powers / powers.sum(1, keepdims=True), 1e-5)


def test_a_package_that_pip_installs_trains_and_exports(request, gain):
    if not request.config.getoption("--packaging"):
        pytest.skip("needs --packaging")
    Path("gain_layer.py").unlink()
    write_training_files()
    path = os.pathsep.join(filter(None, ["site", os.environ.get("PYTHONPATH")]))
    for words in (
        ["pip", "install", "--no-deps", "--target", "site", PACKAGE],
        *(["pycaffe_lite", *line.split()] for line in (f"{TRAIN} --backend numpy", EXPORT)),
    ):
        subprocess.run(
            [sys.executable, "-m", *words], env=os.environ | {"PYTHONPATH": path}, check=True
        )
    assert_trained_and_exported()


def test_the_flag_serves_every_command(in_working_folder, capsys):
    write_training_files()
    module_path = sys.path.copy()
    model = "--model net.prototxt --weights run_iter_6.caffemodel"
    for line in (
        TRAIN,
        EXPORT,
        f"test {model} --iterations 1",
        f"sparsity {model}",
        "time --model net.prototxt --iterations 1",
        "check solver.prototxt",
        "draw net.prototxt net.dot",
        "extract_features run_iter_6.caffemodel net.prototxt gained features 1 lmdb",
    ):
        assert main([*line.split(), "--plugin", "gain_layer"]) == 0, capsys.readouterr().err
    assert_trained_and_exported()
    assert sys.path == module_path


def test_a_prototxt_imports_nothing(in_working_folder, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    for kind in ("Gain", "gain_layer", "gain_layer.Gain"):
        with pytest.raises(caffe.CaffeError, match="unknown type"):
            make_net(X + layer(kind, "x", "y"))
    with pytest.raises(caffe.CaffeError, match="no field 'gain_param'"):
        make_net(X + GAIN)
    assert "gain_layer" not in sys.modules


@pytest.mark.parametrize("module", ["gain_layer", "absent_layer"])
def test_entry_points(module, in_working_folder, monkeypatch):
    write("gain-1.dist-info/METADATA", "Name: gain\nVersion: 1\n")
    write("gain-1.dist-info/entry_points.txt", f"[pycaffe_lite.plugins]\ngain = {module}\n")
    monkeypatch.syspath_prepend(Path.cwd())
    plugins.load_installed_plugins.cache_clear()
    if module == "gain_layer":
        assert make_net(X + GAIN).params["y"][0].data == 2.5
    else:
        with pytest.raises(caffe.CaffeError, match=r"installed plug-in 'gain'.*absent_layer"):
            make_net(X)


@pytest.mark.parametrize("name", ["Gain", "ReLU", "BN", "Permute"])
def test_a_name_is_registered_once(name, gain):
    with pytest.raises(caffe.CaffeError, match=f"'{name}' is already registered"):
        caffe.register_layer(name)(type("Other", (caffe.Layer,), {}))


def test_only_a_layer_can_be_registered():
    with pytest.raises(caffe.CaffeError, match=r"not a subclass of caffe\.Layer"):
        caffe.register_layer("Other")(dict)


SETTINGS = {
    "start": -3,
    "rate": 0.25,
    "on": True,
    "mode": "FAST",
    "text": 'a } "é"\n\\ #',
    "sizes": [1, 2, 3],
    "layer": {"gain_param": {}},
    "type": "ReLU",
    "one": [7],
    "inner": [{"a": 1}, {}],
}
BLOCK = r"""gain_param: {  # A comment }
  start: - 3, rate: 2.5e-1f; on: true mode: FAST
  text: 'a } "é"\n' "\\ #"
  sizes: 1 sizes: [0x2, 3] layer { gain_param { } } type: "ReLU" one: [7] inner { a: 1 } inner < >
}"""


def settings_in(path):
    return caffe.Net(path, caffe.TEST).layer_dict["y"].settings


def test_settings_are_a_dict_before_and_after_the_upgrade_tool(gain):
    old = write(
        "old.prototxt", 'input: "x" input_dim: [1, 1, 1, 1]' + layer("Gain", "x", "y", BLOCK)
    )
    assert main(["upgrade_net_proto_text", "old.prototxt", "new.prototxt"]) == 0
    assert settings_in(old) == settings_in("new.prototxt") == SETTINGS
    assert "\n  gain_param" in Path("new.prototxt").read_text(encoding="utf-8")
    assert settings_in(write("bare.prototxt", X + layer("Gain", "x", "y"))) == {}


@pytest.mark.parametrize("given", [SETTINGS, {"gain_param": SETTINGS}])
def test_net_spec(given, gain):
    n = caffe.NetSpec()
    n.x = caffe.layers.Input(shape={"dim": [2, 3]})
    n.y = caffe.layers.Gain(n.x, param={"lr_mult": 2}, **given)
    assert "\n  gain_param { start: -3 " in str(n.to_proto())
    assert n.to_proto().layer[1].param[0].lr_mult == 2
    assert settings_in(write("net.prototxt", str(n.to_proto()))) == SETTINGS


@pytest.mark.parametrize(
    ("block", "given", "expected"),
    [
        ("power_param", "power_param { scale: 2 }", {"scale": 2}),
        ("norm_param", "norm_param { p: 2 eps: 1 }", {"p": 2, "eps": 1}),
        ("convolution_param", "convolution_param { pad: [1] hole: 2 }", {"pad": [1], "hole": 2}),
        ("resize_param", "resize_param { to: 2 }", {"to": 2}),
    ],
)
def test_a_block_may_have_a_name_that_the_schema_has(block, given, expected):
    reshape = {"reshape": lambda self, bottom, top: top[0].reshape(1)}
    caffe.register_layer("Other", settings=block)(type("Other", (caffe.Layer,), reshape))
    nested = "detection_output_param { save_output_param { resize_param { height: 1 } } }"
    assert settings_in(write("n", X + layer("Other", "x", "y", f"{given} {nested}"))) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("gain_param { start: }", r"layer 'y' \(Gain\): cannot read gain_param"),
        ("gain_param { start: -x }", "Expected a value, not -x"),
        ("gain_param { fast slow }", 'Expected ":"'),
        ("gain_param: 3", "give gain_param as a block"),
        ("gain_param { } gain_param { }", "give gain_param once"),
        ("gain_param {\n\n}\n tpo: 'z'", "net.prototxt:5: .*no field 'tpo'"),
        ("gain_parm { }", "no field 'gain_parm'; did you mean 'gain_param'"),
    ],
)
def test_bad_settings(settings, message, gain):
    with pytest.raises(caffe.CaffeError, match=message) as refusal:
        make_net(X + layer("Gain", "x", "y", settings))
    [problem] = caffe.check("net.prototxt").problems
    assert problem.message in str(refusal.value)


def test_a_block_of_caffes_stays_whole_for_export_and_stays_caffes_in_other_layers():
    @caffe.register_layer("Times", settings="scale_param")
    class Times(caffe.Layer):
        def reshape(self, bottom, top):
            top[0].reshape(*bottom[0].shape)

        def forward(self, bottom, top):
            top[0].data[...] = self.settings["filler"]["value"] * bottom[0].data

    lowers("Times")(lambda g, layer, x: g.op("Mul", x, g.floats(layer.settings["filler"]["value"])))
    block = "scale_param { filler { value: 3 } }"
    type_last = f'layer {{ name: "a" bottom: "x" top: "a" {block} type: "Times" }}'
    caffe.export_onnx(make_net(X + type_last + layer("Scale", "a", "y", block)), "net.onnx")
    [found] = open_session("net.onnx").run(None, {"x": np.ones((2, 3), np.float32)})
    assert (found == 9).all()


def test_a_lowering_sees_attributes_that_are_named_like_ours():
    @caffe.register_layer("Shift")
    class Shift(caffe.Layer):
        window = state = 3

        def reshape(self, bottom, top):
            top[0].reshape(*bottom[0].shape)

        def forward(self, bottom, top):
            top[0].data[...] = bottom[0].data + self.window + self.state

    lowers("Shift")(lambda g, layer, x: g.op("Add", x, g.floats(layer.window + layer.state)))
    caffe.export_onnx(make_net(X + layer("Shift", "x", "y")), "net.onnx")
    assert (open_session("net.onnx").run(None, {"x": np.ones((2, 3), np.float32)})[0] == 7).all()


@pytest.mark.parametrize(("given", "weight"), [("", 1), ("loss_weight: 0.5", 0.5)])
def test_a_loss_has_weight_1_by_default(given, weight):
    reshape = {"reshape": lambda self, bottom, top: top[0].reshape()}
    caffe.register_layer("FocalLoss")(type("Focal", (caffe.Layer,), reshape))
    assert make_net(X + layer("FocalLoss", "x", "y", given)).blob_loss_weights["y"] == weight


@pytest.mark.parametrize("path", ["gain_layer.py", "./gain_layer"])
def test_the_flag_takes_no_path(path, in_working_folder, capsys):
    assert main(["check", str(write("net.prototxt", X)), "--plugin", path]) == 1
    assert "needs a module's name" in capsys.readouterr().err


def test_a_working_folder_on_the_module_path_keeps_its_place(in_working_folder, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    before = sys.path.copy()
    plugins.load_plugin("gain_layer")
    assert sys.path == before


def test_check_knows_its_shapes_and_reports_its_exceptions(gain):
    report = caffe.check(write("net.prototxt", X + GAIN + dense("y", "z", 4)))
    assert not report.problems + report.notes
    found = [(x.tops, x.parameters) for x in report.nets[0].layers[1:]]
    assert found == [({"y": (2, 3)}, 1), ({"z": (2, 4)}, 16)]
    assert not caffe.check(write("net.prototxt", layer("Input", "", "x") + GAIN)).problems
    [problem] = caffe.check(write("net.prototxt", X + GAIN.replace("2.5", "HIGH"))).problems
    assert problem.line == 2
    assert "ValueError" in problem.message


def test_a_resumed_run_ends_as_an_unbroken_one(gain):
    write_digits()
    whole = make_solver(CLASSIFIER, f"{TRAINING} snapshot: 3")
    whole.step(5)
    resumed = caffe.get_solver("solver.prototxt")
    resumed.restore("run_iter_3.solverstate")
    resumed.step(2)
    for found, expected in zip(weights_of(resumed.net), weights_of(whole.net), strict=True):
        assert_close(found, expected, 0)


def test_shrinking_around_it(gain):
    net = make_net(X + GAIN + dense("y", "a", 4) + dense("a", "z", 2), caffe.TEST)
    for blob in net.params["a"]:
        blob.data[1] = 0
    report = caffe.shrink(net, "small")
    small = caffe.Net(report.model, caffe.TEST, weights=report.weights)
    assert small.blobs["a"].shape == (2, 3)
    assert "gain_param { start: 2.5 }" in Path(report.model).read_text()
    randomize([net.blobs["x"]])
    assert_close(small.forward(x=net.blobs["x"].data)["z"], net.forward()["z"], 1e-6)
