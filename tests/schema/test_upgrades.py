"""Old nets and solvers, against real Caffe's upgrade tools."""

import re
from pathlib import Path

import pytest

from pycaffe_lite.cli.main import main
from pycaffe_lite.errors import FileError
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import write_message
from pycaffe_lite.schema.text import parse_file, read_net
from tests.support import write

FILLERS = 'weight_filler { type: "xavier" } bias_filler { value: 1 }'
LEARNING = f"num_output: 2 biasterm: false {FILLERS} blobs_lr: [1, 2] weight_decay: 0"
SOURCE = 'source: "s" batchsize: 3'
IMAGES = f'{SOURCE} scale: 0.5 meanfile: "m" cropsize: 4 mirror: true'
WINDOWS = "det_fg_threshold: 0.1 det_bg_threshold: 0.2 det_fg_fraction: 0.3 det_context_pad: 4"
V0_SETTINGS = {
    "conv": f"{LEARNING} pad: 1 kernelsize: 3 group: 2 stride: 2 blobs {{ num: 1 data: 5 }}",
    "innerproduct": LEARNING,
    "pool": "pool: AVE pad: 1 kernelsize: 3 stride: 2",
    "dropout": "dropout_ratio: 0.1",
    "lrn": "local_size: 3 alpha: 2 beta: 3 k: 4",
    "concat": "concat_dim: 0",
    "data": f"{IMAGES} rand_skip: 2",
    "images": f"{IMAGES} rand_skip: 2 shuffle_images: true new_height: 5 new_width: 6",
    "window_data": f'{IMAGES} {WINDOWS} det_crop_mode: "square"',
    "hdf5_data": SOURCE,
    "hdf5_output": 'hdf5_output_param { file_name: "f" }',
    "infogain_loss": 'source: "s"',
    **dict.fromkeys(["accuracy", "bnll", "euclidean_loss", "flatten", "im2col", "relu"], ""),
    **dict.fromkeys(["multinomial_logistic_loss", "sigmoid", "softmax", "softmax_loss"], ""),
    **dict.fromkeys(["split", "tanh"], ""),
}
FORKS_NUMBERS = 9000
V1_TYPES = [name for name, n in pb.V1LayerParameter.LayerType.items() if n < FORKS_NUMBERS]
INPUT = 'name: "n" input: "x" input_dim: [1, 2, 3, 4] force_backward: true\n'


def v0(kind, settings="", bottom="x", top="y"):
    inner = f'name: "{top}" type: "{kind}" {settings}'
    return f'layers {{ bottom: "{bottom}" top: "{top}" layer {{ {inner} }} }}\n'


def v1(kind):
    """With every block of settings, and lists of unequal lengths."""
    transform = 'source: "s" scale: 2 mean_file: "m" crop_size: 3 mirror: true'
    blocks = [
        f"{name} {{ {transform * name.startswith(('data', 'image_data', 'window_data'))} }}"
        for name, field in pb.V1LayerParameter.DESCRIPTOR.fields_by_name.items()
        if name.endswith("_param") and field.number < FORKS_NUMBERS
    ]
    return f"""layers {{ name: "a" type: {kind} bottom: "x" top: "y" {" ".join(blocks)}
        param: ["", "b"] blob_share_mode: PERMISSIVE blobs_lr: [1, 2, 3] weight_decay: 0
        loss_weight: 2 include {{ phase: TEST }} exclude {{ stage: "s" }} blobs {{ data: 1 }} }}"""


PADDED = v0("padding", "pad: 2", top="p") + v0("conv", bottom="p") + v0("pool", bottom="p")
NETS = {
    "v0": INPUT + PADDED + "".join(map(v0, V0_SETTINGS, V0_SETTINGS.values())),
    "v1": INPUT + "".join(map(v1, V1_TYPES)),
}


def assert_same_upgrade(real_caffe, tool, path, message=pb.NetParameter):
    real_caffe.run(tool, path, "theirs")
    assert main([tool, str(path), "ours"]) == 0
    ours, theirs = (
        parse_file(name, message())
        if tool.endswith("text")
        else message.FromString(Path(name).read_bytes())
        for name in ("ours", "theirs")
    )
    for found in (ours, theirs):
        found.DiscardUnknownFields()  # The seal.
    assert ours == theirs, path


@pytest.mark.parametrize("age", NETS)
def test_every_old_type_and_field(age, real_caffe):
    assert_same_upgrade(real_caffe, "upgrade_net_proto_text", write("old", NETS[age]))
    write_message("binary", parse_file("old", pb.NetParameter()))
    assert_same_upgrade(real_caffe, "upgrade_net_proto_binary", "binary")


def test_published_old_nets(real_caffe, zoo):
    old = [p for p in zoo.glob("*/*.prototxt") if re.search(rb"^layers", p.read_bytes(), re.M)]
    assert old
    for path in old:
        assert_same_upgrade(real_caffe, "upgrade_net_proto_text", path)
    weights = zoo / "cifar10_quick_v1/cifar10_quick_iter_5000.caffemodel"
    assert_same_upgrade(real_caffe, "upgrade_net_proto_binary", weights)


def test_an_old_solver(real_caffe):
    path = write("old", 'net: "n" base_lr: 0.1 solver_type: ADADELTA')
    assert_same_upgrade(real_caffe, "upgrade_solver_proto_text", path, pb.SolverParameter)


def test_a_padding_layer_adds_to_its_readers_pad():
    net = read_net(write("old", v0("padding", "pad: 2", top="p") + v0("conv", "pad: 1", "p")))
    assert [(layer.bottom, layer.convolution_param.pad) for layer in net.layer] == [(["x"], [3])]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("layers { type: RELU } layer { type: 'ReLU' }", "as `layer` or as the older `layers`"),
        (v0("inerproduct"), "unknown type 'inerproduct'; did you mean 'innerproduct'"),
        (v0("padding") + v0("relu", bottom="y"), "'y' can feed only a conv or pool"),
        ("layers { layer { type: 'padding' } }", "needs one bottom and one top"),
    ],
)
def test_old_nets_that_mean_nothing_are_refused(text, message):
    with pytest.raises(FileError, match=f"^old: .*{message}"):
        read_net(write("old", text))


@pytest.mark.parametrize("kind", ["net_proto_text", "net_proto_binary", "solver_proto_text"])
def test_a_tool_writes_nothing_over_its_input_or_from_a_bad_one(kind, capsys):
    write("old", "nonsense")
    assert main([f"upgrade_{kind}", "old", "./old"]) == main([f"upgrade_{kind}", "old", "new"]) == 1
    assert "is also an input" in capsys.readouterr().err
    assert not Path("new").exists()
