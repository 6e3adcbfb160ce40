"""A Crop without settings: HED's lines its bottoms up, and BVLC's starts at 0."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.export import export_files
from pycaffe_lite.export.verify import open_session
from pycaffe_lite.schema.text import read_net
from tests.support import assert_close, inputs, layer, make_net


def window(kind, bottom, top, geometry):
    filler = (
        'weight_filler { type: "bilinear" }'
        if kind == "Deconvolution"
        else "weight_filler { value: 1 }"
    )
    return layer(kind, bottom, top, f"convolution_param {{ num_output: 1 {geometry} {filler} }}")


def down_and_up(geometry):
    return (
        inputs(x=(1, 1, 12, 16))
        + window("Convolution", "x", "a", geometry)
        + layer("Pooling", "a", "b", "pooling_param { pool: AVE kernel_size: 2 stride: 2 }")
        + window("Deconvolution", "b", "c", "kernel_size: 4 stride: 2")
        + layer("Crop", "c x", "y")
    )


def center_of(plane):
    return [np.average(along, weights=plane) for along in np.indices(plane.shape)]


def square_at(shape, top, left, side=2):
    x = np.zeros(shape, np.float32)
    x[..., top : top + side, left : left + side] = 1
    return x


@pytest.mark.parametrize(
    ("geometry", "fork", "shift"),
    [
        ("kernel_size: 1 pad_h: 4 pad_w: 2", None, (0, 0)),
        ("kernel_size: 1 pad_h: 4 pad_w: 2", "bvlc", (5, 3)),
        ("kernel_size: 1", "hed", (0, 0)),
        ("kernel_size: 1", "bvlc", (1, 1)),
    ],
)
def test_where_a_square_ends_up(geometry, fork, shift):
    net, x = make_net(down_and_up(geometry), fork=fork), square_at((1, 1, 12, 16), 2, 6)
    y = net.forward(x=x)["y"]
    assert center_of(y[0, 0]) == pytest.approx(np.add((2.5, 6.5), shift))
    net.save("weights")
    export_files("net.prototxt", "weights", "net.onnx", fork=fork)
    assert_close(open_session("net.onnx").run(["y"], {"x": x})[0], y, 1e-6)


def test_without_evidence_all_three_refuse():
    make_net(down_and_up("kernel_size: 1"), fork="hed").save("weights")
    choices = r"layer 'y' \(Crop\).* from \(1, 1\); give --fork bvlc or --fork hed"
    with pytest.raises(caffe.CaffeError, match=choices):
        caffe.Net("net.prototxt", caffe.TEST)
    with pytest.raises(caffe.CaffeError, match=choices):
        export_files("net.prototxt", "weights", "net.onnx")
    [problem] = caffe.check("net.prototxt").problems
    assert "--fork bvlc or --fork hed" in problem.message


def test_bottoms_that_no_whole_offset_lines_up():
    text = down_and_up("kernel_size: 2 pad: 1")
    assert make_net(text).blobs["y"].shape == (1, 1, 12, 16)
    with pytest.raises(caffe.CaffeError, match="no whole offset"):
        make_net(text, fork="hed")


def test_a_crop_after_a_crop():
    text = down_and_up("kernel_size: 1 pad: 4") + window(
        "Deconvolution", "y", "d", "kernel_size: 3"
    )
    net = make_net(text + layer("Crop", "d x", "z"))
    z = net.forward(x=square_at((1, 1, 12, 16), 4, 6))["z"]
    assert center_of(z[0, 0]) == pytest.approx((4.5, 6.5))


def test_hed_keeps_a_dot_in_its_place(zoo):
    """With symmetric filters, each output's mass centres on the dot."""
    spec = read_net(zoo / "hed" / "deploy.prototxt")
    spec.layer[0].input_param.shape[0].dim[:] = 1, 1, 81, 81
    for each in spec.layer:
        if each.HasField("convolution_param"):
            each.convolution_param.num_output = 1
            each.convolution_param.weight_filler.type = "bilinear"
        if each.type == "Pooling":
            each.pooling_param.pool = each.pooling_param.AVE
    net = caffe.Net.from_spec(spec)
    for blobs in net.params.values():
        if blobs[0].shape[-1] == 3:  # So that the dot does not spread past the edges.
            blobs[0].data[...] = square_at((3, 3), 1, 1, side=1)
    names = [*(f"upscore-dsn{n}" for n in range(1, 6)), "upscore-fuse"]
    # Pooling moves a dot to its cell's centre. Over all 16 places in a cell, that averages out.
    errors = []
    for place in range(32, 48):
        found = net.forward(data=square_at((1, 1, 81, 81), place, place, side=1), blobs=names)
        errors.append([np.subtract(center_of(found[name][0, 0]), place) for name in names])
    assert abs(np.array(errors)[:, 0]).max() < 1e-4
    assert abs(np.mean(errors, axis=0)).max() < 0.01
