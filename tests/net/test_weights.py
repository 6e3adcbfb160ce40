from pathlib import Path

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import write_message
from tests.support import dense, inputs, make_net, weights_of

BODY = inputs(x=(1, 3)) + dense("x", "a", 2)


def test_fine_tuning_reports_each_layer():
    (source := make_net(BODY + dense("a", "old", 4))).save("w.caffemodel")
    net = make_net(BODY + dense("a", "new", 5))
    report = net.copy_from("w.caffemodel")
    assert (report.copied, report.unloaded, report.ignored) == (["a"], ["new"], ["old"])
    np.testing.assert_array_equal(net.params["a"][0].data, source.params["a"][0].data)
    with pytest.raises(caffe.CaffeError, match="no weights for 'new'; it has them for 'a', 'old'"):
        net.copy_from("w.caffemodel", complete=True)


def test_a_shape_mismatch_changes_nothing():
    make_net(BODY + dense("a", "b", 4)).save("w.caffemodel")
    net = make_net(BODY + dense("a", "b", 5))
    before = weights_of(net)
    with pytest.raises(
        caffe.CaffeError, match=r"'b' .* \(5, 2\), \(5,\), but w.caffemodel has \(4"
    ):
        net.copy_from("w.caffemodel")
    np.testing.assert_equal(weights_of(net), before)


def test_useless_files_are_refused():
    make_net(inputs(x=(1, 3)) + dense("x", "other", 2)).save("unrelated")
    Path("empty").touch()
    Path("cut").write_bytes(Path("unrelated").read_bytes()[:-9])
    messages = {
        "unrelated": "has no weights for 'a'",
        "empty": "holds no layers",
        "cut": "cut short",
        "net.prototxt": "not a caffemodel",
        "absent": "cannot read absent",
    }
    for name, message in messages.items():
        with pytest.raises(caffe.CaffeError, match=message):
            make_net(BODY).copy_from(name)


def test_old_layers_four_axis_shapes_and_doubles_load():
    blobs = [
        pb.BlobProto(num=1, channels=1, height=2, width=3, data=range(6)),
        pb.BlobProto(num=1, channels=1, height=1, width=2, double_data=[7, 8]),
    ]
    v0 = pb.V1LayerParameter(layer=pb.V0LayerParameter(name="a", blobs=blobs))
    for stored in (pb.V1LayerParameter(name="a", blobs=blobs), v0):
        write_message("old.caffemodel", pb.NetParameter(layers=[stored]))
        net = make_net(BODY, weights="old.caffemodel")
        np.testing.assert_equal(weights_of(net), [np.arange(6).reshape(2, 3), [7, 8]])


def test_a_forks_fields_are_skipped_undecoded():
    (source := make_net(BODY)).save("w.caffemodel")
    stored = pb.StoredNet.FromString(Path("w.caffemodel").read_bytes())
    stored.layer[1].MergeFromString(b"\xd2\x06\x02\xff\xff")  # Field 106, as no message at all.
    write_message("w.caffemodel", stored)
    np.testing.assert_equal(weights_of(make_net(BODY, weights="w.caffemodel")), weights_of(source))
