"""Exports from a .caffemodel alone."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.cli.main import main
from pycaffe_lite.export import export_files
from pycaffe_lite.export.verify import open_session
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import read_binary_net, write_message
from tests.support import assert_close, conv, inputs, layer, make_net


@pytest.mark.parametrize(
    ("folder", "weights", "prototxt", "shape"),
    [
        ("cifar10_quick_v1", "cifar10_quick_iter_5000", "cifar10_quick", (1, 3, 32, 32)),
        ("hyperlpr", "HorizonalFinemapping", "HorizonalFinemapping", None),
    ],
)
def test_published_weights_give_what_their_deploy_net_gives(zoo, folder, weights, prototxt, shape):
    weights = str(zoo / folder / f"{weights}.caffemodel")
    net = caffe.Net(zoo / folder / f"{prototxt}.prototxt", weights, caffe.TEST)
    given = ["--shape", f"data={','.join(map(str, shape))}"] if shape else []
    assert not main(["export", "--weights", weights, "--output", "net.onnx", *given])
    x = np.random.RandomState(0).uniform(0, 1, net.blobs["data"].shape).astype(np.float32)
    [found], [expected] = (
        open_session("net.onnx").run(None, {"data": x}),
        net.forward(data=x).values(),
    )
    assert_close(found.ravel(), expected.ravel(), 1e-4)


def saved(edit):
    make_net(inputs(x=(1, 2, 4, 4)) + conv("x", "a", 3) + layer("Sigmoid", "a", "y")).save(
        "weights"
    )
    edit(net := read_binary_net("weights"))
    write_message("weights", net)
    return "weights"


def test_a_file_that_declares_no_input():
    weights = saved(lambda net: net.layer.pop(0))
    with pytest.raises(caffe.CaffeError, match="--shape x="):
        export_files(None, weights, "net.onnx")
    assert export_files(None, weights, "net.onnx", shapes={"x": (1, 2, 5, 6)}).outputs["y"][1:] == (
        3,
        3,
        4,
    )


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda x: x.convolution_param.MergeFromString(b"\xa0\x06\x01"), "field 100 in its Conv"),
        (lambda x: x.MergeFrom(pb.LayerParameter(spp_param={})), "settings under the number 132"),
        (lambda x: setattr(x, "type", "ArgMax"), "blobs for 'a', whose type takes none"),
    ],
)
def test_settings_that_a_fork_may_have_written_are_refused(edit, message):
    with pytest.raises(caffe.CaffeError, match=f"{message}.*--model"):
        export_files(None, saved(lambda net: edit(net.layer[1])), "net.onnx")


def test_a_forks_layers_and_hdf5_weights_are_refused(zoo):
    make_net(inputs(x=(1, 2, 4, 4)) + conv("x", "a", 3)).save_hdf5("weights.h5")
    for weights in ("weights.h5", zoo / "wechat_qrcode" / "detect.caffemodel"):
        with pytest.raises(caffe.CaffeError, match="--model"):
            export_files(None, weights, "net.onnx")
