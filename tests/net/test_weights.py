from pathlib import Path

import h5py
import numpy as np
import onnxruntime
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import read_weights, write_message
from tests.support import assert_close, dense, inputs, layer, make_net, weights_of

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


@pytest.mark.parametrize(("code", "dtype"), [(0, "<f8"), (1, "<f4"), (2, "<f2")])
def test_nvidias_raw_blobs_load(code, dtype):
    arrays = [np.arange(6).reshape(2, 3) / 4, np.array([-7, 8])]
    blobs = [pb.BlobProto(shape={"dim": array.shape}) for array in arrays]
    for blob, array in zip(blobs, arrays, strict=True):
        raw = array.astype(dtype).tobytes()
        blob.MergeFromString(bytes([10 << 3, code, 12 << 3 | 2, len(raw)]) + raw)
    write_message("nv", pb.NetParameter(layer=[{"name": "a", "blobs": blobs}]))
    np.testing.assert_equal(weights_of(make_net(BODY, weights="nv")), arrays)


def test_every_published_caffemodel_is_read(zoo):
    paths = sorted(zoo.glob("*/*.caffemodel"))
    assert paths
    for path in paths:
        arrays = [array for layer in read_weights(path).values() for array in layer.values()]
        assert 4 * sum(array.values.size for array in arrays) > path.stat().st_size / 2, path


def test_several_files_complete_and_override_each_other():
    (first := make_net(BODY + dense("a", "b", 4))).save("first")
    (second := make_net(BODY + dense("a", "c", 5))).save_hdf5("second")
    net = make_net(BODY + dense("a", "b", 4) + dense("b", "d", 2) + dense("d", "c", 5))
    assert net.copy_from("first", "second").unloaded == ["d"]
    for name, source in {"a": second, "b": first, "c": second}.items():
        np.testing.assert_array_equal(net.params[name][0].data, source.params[name][0].data)


def test_hdf5_keeps_any_layer_name():
    names = ["a/0", "conv/3x3", "conv_3x3", "", ".", "/", "é"]
    text = BODY + "".join(dense("a", f"y{i}", 2, name=name) for i, name in enumerate(names))
    (source := make_net(text)).save_hdf5("weights")
    (net := make_net(text)).load_hdf5("weights")
    np.testing.assert_equal(weights_of(net), weights_of(source))


def test_hdf5_weights_pass_to_and_from_real_caffe(real_caffe):
    shared = 'param { name: "w" }'
    text = BODY + dense("a", "b", 2, shared) + dense("b", "c", 2, shared)
    text += layer("Scale", "c", "d", 'scale_param { num_axes: 0 filler { type: "uniform" } }')
    (source := make_net(text)).save_hdf5("ours")
    script = "n = caffe.Net('net.prototxt', 0); n.load_hdf5('ours'); n.save_hdf5('theirs')"
    real_caffe.run("python", "-c", f"import caffe; {script}")
    (net := make_net(text)).copy_from("theirs", complete=True)
    np.testing.assert_equal(weights_of(net), weights_of(source))
    with pytest.raises(caffe.CaffeError, match=r"'c' .* but theirs has \(2,\);"):
        make_net(text.replace(shared, ""), weights="theirs")


def test_useless_hdf5_files_are_refused():
    make_net(BODY).save_hdf5("whole")
    Path("cut").write_bytes(Path("whole").read_bytes()[:-9])
    for name, member in {"data_set": "data", "words": "data/a/0", "other": "images"}.items():
        with h5py.File(name, "w") as file:
            file[member] = "text"
    for name in ("cut", "data_set", "words", "other"):
        with pytest.raises(caffe.CaffeError, match=f"{name} is an HDF5 file, but holds no Caffe"):
            make_net(BODY).copy_from(name)


def test_an_export_has_the_blob_that_a_script_put_in():
    text = inputs(x=(2, 3)) + dense("x", "y", 4)
    net, other, x = make_net(text, caffe.TEST), make_net(text), np.ones((2, 3), np.float32)
    net.params["y"][0] = other.params["y"][0]
    expected = x @ other.params["y"][0].data.T + net.params["y"][1].data
    caffe.export_onnx(net, "net.onnx")
    session = onnxruntime.InferenceSession("net.onnx")
    assert_close(session.run(None, {"x": x})[0], expected, 1e-6)
    assert_close(net.forward(x=x)["y"], expected, 1e-6)


def test_a_parameter_that_is_missing_or_of_another_size_is_refused():
    net = make_net(inputs(x=(2, 3)) + dense("x", "y", 4))
    net.params["y"].reverse()
    with pytest.raises(caffe.CaffeError, match=r"'y'.*its blobs have shapes"):
        net.forward()
    del net.params["y"][0]
    with pytest.raises(caffe.CaffeError, match=r"\[\(4, 3\)\], but it needs \[\(4, 3\), \(4,\)\]"):
        net.forward()
