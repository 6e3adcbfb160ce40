"""Faster R-CNN and R-FCN from picture to scores, against OpenCV 4, and from one ONNX file."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.export import export_files, export_onnx
from pycaffe_lite.export.verify import open_session
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.text import read_net, write_prototxt
from pycaffe_lite.sparsity import shrink
from tests.forks.published import draw_weights, load
from tests.support import assert_close, conv, dense, inputs, layer, make_net

R_FCN = "peteanderson80+bottom-up-attention/models/imagenet/ResNet-101/rfcn_end2end"
OUTPUTS = ["rois", "cls_prob", "bbox_pred"]


def picture(height, width):
    """OpenCV keeps regions of any size. At a scale of 0, so does the original."""
    data = np.random.default_rng(height).standard_normal((1, 3, height, width), np.float32)
    return {"data": data, "im_info": np.float32([[height, width, 0]])}


def narrower(each):
    if each.convolution_param.num_output % 32 == 0 and each.type == "Convolution":
        each.convolution_param.num_output //= 16
    elif each.inner_product_param.num_output > 1000:
        each.inner_product_param.num_output = 32


def write_for_opencv(path):
    """OpenCV has no Python layer."""
    spec = read_net("net.prototxt")
    (proposal,) = (each for each in spec.layer if each.type == "Python")
    proposal.type = "Proposal"
    proposal.ClearField("python_param")
    proposal.proposal_param.CopyFrom(pb.ProposalParameter(ratio=[0.5, 1, 2], scale=[8, 16, 32]))
    write_prototxt(path, spec)


def assert_same_regions(found, expected):
    """OpenCV pads its list, and rounding may swap regions with all but equal scores."""
    rois = expected[0][expected[0].any(1)]
    assert len(found[0]) == len(rois) > 20
    nearest = abs(found[0][:, None] - rois).max(axis=2).argmin(axis=0)
    assert sorted(nearest) == list(range(len(rois)))
    # Pooling rounds the corners, so it jumps where one lies at half a pixel or half a cell.
    pixels, cells = (np.round(found[0][nearest] / n) == np.round(rois / n) for n in (1, 16))
    alike = (pixels & cells).all(1)
    assert (~alike).sum() <= 2
    assert_close(found[0][nearest], rois, 1e-4)
    for name, ours, theirs in zip(OUTPUTS, found, expected, strict=True):
        assert np.ptp(theirs[: len(rois)], axis=0).max() > 0.01 * abs(theirs).max(), (
            f"{name} is flat"
        )
        assert_close(ours[nearest[alike]], theirs[: len(rois)][alike], 1e-4, name)


def compare_with_opencv4(model, opencv4, edit=narrower, sizes=((150, 200), (211, 125))):
    net = load(model, edit)
    draw_weights(net, picture(224, 224))
    for blob in net.params["rpn_bbox_pred"]:  # Trained offsets are small.
        blob.data[...] *= 0.3
    net.save("net.caffemodel")
    export_files("net.prototxt", "net.caffemodel", "net.onnx", outputs=OUTPUTS)
    session = open_session("net.onnx")
    write_for_opencv("opencv.prototxt")
    writers = {top: name for name, tops in net.top_names.items() for top in tops}
    for feed in (picture(*size) for size in sizes):
        layers = [writers[name] for name in OUTPUTS]
        expected = opencv4.run("opencv.prototxt", "net.caffemodel", feed, layers)
        net.blobs["data"].reshape(*feed["data"].shape)
        own = net.forward(blobs=["rois"], **feed)
        assert_same_regions([own[name] for name in OUTPUTS], expected)
        assert_same_regions(session.run(OUTPUTS, feed), expected)


def test_faster_r_cnn(zoo, opencv4):
    compare_with_opencv4(zoo / "faster_rcnn_zf/test.prototxt", opencv4)


def test_r_fcn(wild, opencv4):
    compare_with_opencv4(wild / R_FCN / "test_agnostic.prototxt", opencv4)


def small_detector(pooling, **options):
    caffe.set_random_seed(0)
    text = inputs(data=(1, 3, 48, 64), im_info=(1, 3))
    for name, outputs in ("maps", 8), ("scores", 4), ("offsets", 8):
        text += conv("data", name, outputs, "kernel_size: 8 stride: 8")
    text += layer("Sigmoid", "scores", "scores")
    settings = "proposal_param { feat_stride: 8 base_size: 8 ratio: 1 scale: [1, 3] }"
    text += layer("Proposal", "scores offsets im_info", "rois", settings)
    kind, settings = pooling
    text += layer(kind, "maps rois", "pooled", settings) + dense("pooled", "y", 3)
    return make_net("force_backward: true " + text, caffe.TEST, **options)


GRID = "roi_pooling_param { pooled_h: 2 pooled_w: 2 spatial_scale: 0.125 }"
POOLINGS = [
    ("ROIPooling", GRID),
    ("ROIAlign", GRID),
    ("PSROIPooling", "psroi_pooling_param { output_dim: 2 group_size: 2 spatial_scale: 0.125 }"),
]


@pytest.mark.parametrize("pooling", POOLINGS, ids=lambda pooling: pooling[0])
def test_the_number_of_regions_follows_the_data_down_to_none(pooling, backend):
    net, counts = small_detector(pooling), []
    export_onnx(net, "net.onnx")
    session = open_session("net.onnx")
    for scale in 1, 0, 100, 1, 1, 1:
        feed = picture(48, 64) | {"im_info": np.float32([[48, 64, scale]])}
        y = net.forward(**feed)["y"]
        assert_close(session.run(None, feed)[0], y, 1e-4)
        assert net.backward(y=np.ones(y.shape))["data"].any() == bool(len(y))
        counts.append(len(y))
    assert counts[1] > counts[0] > counts[2] == 0


def test_shrink_refuses_what_it_cannot_compare():
    with pytest.raises(caffe.CaffeError, match="gets no samples"):
        shrink(small_detector(POOLINGS[0]), "small")


def test_opencvs_proposal_keeps_small_regions(opencv4):
    net, feed = small_detector(POOLINGS[0], fork="opencv"), picture(48, 64)
    feed["im_info"][0, 2] = 1
    net.save("net.caffemodel")
    rois = net.forward(blobs=["rois"], **feed)["rois"]
    expected = opencv4.run("net.prototxt", "net.caffemodel", feed, ["rois"])[0]
    assert (rois[:, 3] - rois[:, 1]).min() < 8
    assert_close(rois, expected[expected.any(1)], 1e-5)
