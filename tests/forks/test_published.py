"""The exports of published nets that Caffe cannot load, against OpenCV 4 or a plain Caffe net."""

import cv2
import numpy as np
import pytest

from pycaffe_lite.checking import check
from pycaffe_lite.export import export_onnx
from tests.forks import probes
from tests.forks.published import draw_weights, load, save_plain
from tests.forks.runtimes import results_of
from tests.support import assert_close


def assert_same_detections(found, expected):
    """OpenCV pads its list with zeros, and rounding may swap boxes with all but equal scores."""
    found, expected = found[0, 0], expected[0, 0]
    expected = expected[expected[:, 2] > 0]
    assert found.shape == expected.shape
    nearest = abs(found[:, None] - expected).max(axis=2).argmin(axis=0)
    assert sorted(nearest) == list(range(len(found)))
    for part in (slice(2), 2, slice(3, 7)):
        assert_close(found[nearest, part], expected[:, part], 1e-4)


def compare_all(net, feed, expected):
    """The net itself, and its export. Returns the net's outputs."""
    own = net.forward(**feed)
    export_onnx(net, "net.onnx")
    for results in (own, *results_of(net, feed).values()):
        assert results.keys() == expected.keys()
        for name, values in expected.items():
            assert np.ptp(values) > 0.01 * abs(values).max(), f"{name} is flat"
            if name.startswith("detection"):
                assert_same_detections(results[name], values)
            else:
                assert_close(results[name], values, 1e-4, name)
    return own


def by_opencv4(opencv4, net, model, weights, feed):
    writers = {top: name for name, tops in net.top_names.items() for top in tops}
    results = opencv4.run(model, weights, feed, [writers[name] for name in net.outputs])
    return dict(zip(net.outputs, results, strict=True))


def portrait(real_caffe):
    """The astronaut that ships with scikit-image. Her face is around (0.44, 0.24)."""
    return cv2.imread(
        next(real_caffe.prefix.glob("lib/*/site-packages/skimage/data/astronaut.png"))
    )


def poster(real_caffe):
    """The portrait in grey, with a QR code over the face."""
    image = cv2.cvtColor(portrait(real_caffe), cv2.COLOR_BGR2GRAY)
    code = cv2.QRCodeEncoder.create().encode("pycaffe-lite")
    image[32:212, 135:315] = cv2.resize(code, (180, 180), interpolation=cv2.INTER_NEAREST)
    return image


def at_most_384_pixels(layer):
    """RetinaFace declares 640, at which it misses the face, in OpenCV too."""
    for shape in layer.input_param.shape:
        shape.dim[2:] = [side // 2 if side > 384 else side for side in shape.dim[2:]]


@pytest.mark.parametrize(
    ("pattern", "picture", "mean", "scale"),
    [
        ("retinaface_mnet/deploy", portrait, (104, 117, 123), 1),
        ("yufacedetectnet/*v1", portrait, (104, 117, 123), 1),
        ("ultralight_slim/*", portrait, (127, 127, 127), 1 / 128),
        ("wechat_qrcode/detect", poster, 0, 1 / 255),
    ],
)
def test_trained_detectors(pattern, picture, mean, scale, zoo, opencv4, real_caffe):
    model = next(zoo.glob(f"{pattern}.prototxt"))
    weights = min(model.parent.glob("*.caffemodel"))
    assert not check(model).problems
    net = load(model, at_most_384_pixels, weights)
    size = net.blobs[net.inputs[0]].shape[:1:-1]
    feed = {net.inputs[0]: cv2.dnn.blobFromImage(picture(real_caffe), scale, size, mean)}
    results = compare_all(net, feed, by_opencv4(opencv4, net, model, weights, feed))
    if "scores" in results:  # This one leaves its boxes to the caller.
        assert results["scores"][..., 1].max() > 0.9
    else:
        (rows,) = results.values()
        score, x1, y1, x2, y2 = rows[0, 0, 0, 2:]
        assert score > 0.9 and 0.2 < x1 < 0.44 < x2 < 0.7 and 0 < y1 < 0.24 < y2 < 0.5


def with_random_weights(path, edit):
    net, random = load(path, edit), np.random.default_rng(0)
    feed = {name: random.standard_normal(net.blobs[name].shape, np.float32) for name in net.inputs}
    if "rois" in feed:
        feed["rois"] = np.float32([[0, 10, 20, 200, 130], [0, 90, 3, 120, 222]])
    draw_weights(net, feed)
    save_plain(net)
    return net, feed


def a_tenth_of_the_grid(layer):
    """PSPNet's pyramid is made for a grid of 60, which is slow. This makes it 6, and narrower."""
    if layer.type == "Convolution":
        layer.convolution_param.num_output //= 8
    elif layer.type == "Input":
        layer.input_param.shape[0].dim[2:] = [41, 41]
    elif layer.interp_param.height:
        layer.interp_param.height = layer.interp_param.width = 6
    elif layer.pooling_param.kernel_size >= 10:
        layer.pooling_param.kernel_size = layer.pooling_param.stride = (
            layer.pooling_param.stride // 10
        )


def given_regions(layer):
    """Faster R-CNN's Python layer proposes the regions. Here they are an input."""
    if layer.inner_product_param.num_output > 1000:  # For speed.
        layer.inner_product_param.num_output = 64
    elif layer.type == "Input":
        layer.top[1] = "rois"
        layer.input_param.shape[1].dim[:] = [2, 5]
    elif layer.type == "Python":
        layer.type, layer.bottom[:], layer.top[:] = "Flatten", layer.bottom[:1], ["objectness"]
        layer.ClearField("python_param")


def one_image_and_no_loss(layer):
    if layer.type == "Data":
        layer.type, layer.top[:] = "Input", ["data"]
        layer.input_param.shape.add(dim=[1, 3, 224, 224])
    elif layer.type in ("SoftmaxWithLoss", "Accuracy"):
        layer.ClearField("include")
        layer.include.add(stage=["never"])


@pytest.mark.parametrize(
    ("path", "edit"),
    [
        ("res10_ssd/deploy", None),
        ("mobilenet_ssd/deploy", None),
        ("pspnet50/pspnet50_ADE20K_473", a_tenth_of_the_grid),
        ("faster_rcnn_zf/test", given_regions),
    ],
)
def test_as_in_opencv4(path, edit, zoo, opencv4):
    net, feed = with_random_weights(zoo / f"{path}.prototxt", edit)
    compare_all(net, feed, by_opencv4(opencv4, net, "plain.prototxt", "plain.caffemodel", feed))


@pytest.mark.parametrize(
    ("path", "edit"),
    [("se_resnet50/SE-ResNet-50", None), ("nvcaffe_resnet18/train_val", one_image_and_no_loss)],
)
def test_as_a_plain_net_in_caffe(path, edit, zoo, real_caffe):
    net, feed = with_random_weights(zoo / f"{path}.prototxt", edit)
    np.savez("feed.npz", **feed)
    compare_all(net, feed, *real_caffe.call(probes.outputs, [{}]))


def test_trained_waifu2x_as_a_plain_net_in_caffe(zoo, real_caffe):
    (model,), (weights,) = (zoo.glob(f"waifu2x*/*.{end}") for end in ("prototxt", "caffemodel"))
    net = load(model, weights=weights)
    feed = {"input": cv2.dnn.blobFromImage(portrait(real_caffe), 1 / 255, (90, 90))}
    save_plain(net)
    np.savez("feed.npz", **feed)
    compare_all(net, feed, *real_caffe.call(probes.outputs, [{}]))
