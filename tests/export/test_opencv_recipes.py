"""The recipes of docs/opencv.md give in OpenCV 5 what the Caffe files give in OpenCV 4."""

import runpy
from pathlib import Path

import cv2
import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite.schema.text import read_net, write_prototxt
from tests.export.recipes import follow_recipe
from tests.export.support import trained
from tests.forks.published import draw_weights
from tests.support import assert_close, conv, inputs, layer


@pytest.fixture
def photo():
    caffe.backends.set_cpu_backend("numpy")
    cv2.imwrite("photo.jpg", np.random.default_rng(0).integers(0, 256, (23, 30, 3), np.uint8))
    return cv2.imread("photo.jpg")


def test_colorization(photo, opencv4):
    body = inputs(data_l=(1, 1, 224, 224)) + conv("data_l", "z", 313, "kernel_size: 1 stride: 56")
    head = layer("Scale", "z", "conv8_313_rh", "scale_param { filler { value: 2.606 } }")
    head += layer("Softmax", "conv8_313_rh", "p")
    head += layer(
        "Convolution", "p", "class8_ab", "convolution_param { num_output: 2 kernel_size: 1 }"
    )
    (published := trained(body)).params["z"][0].data[...] /= 50
    published.save("colorization_release_v2.caffemodel")
    whole = trained(body + head + layer("Silence", "class8_ab", "", name="Silence"))
    model = Path("net.prototxt").rename("colorization_deploy_v2.prototxt")
    np.save("pts_in_hull.npy", colors := np.random.default_rng(0).integers(-90, 100, (313, 2)))

    found = follow_recipe("Colorization")
    whole.copy_from("colorization_release_v2.caffemodel")
    filled_in = [*whole.params["conv8_313_rh"], *whole.params["class8_ab"]]
    for blob, values in zip(filled_in, (2.606, colors.T[..., None, None], 0), strict=True):
        blob.data[...] = values
    whole.save("whole.caffemodel")
    feed = {"data_l": cv2.resize(found["lightness"], (224, 224))[None, None] - 50}
    assert_close(found["ab"], opencv4.run(model, "whole.caffemodel", feed, [])[0][0], 1e-4)
    assert cv2.imread("colored.png").shape == photo.shape


def test_hed(photo, opencv4, zoo):
    spec = read_net(zoo / "hed/deploy.prototxt")
    spec.layer[0].input_param.shape[0].dim[2:] = photo.shape[:2]
    for each in spec.layer:
        if each.convolution_param.num_output > 1:
            each.convolution_param.num_output = 4
    write_prototxt("deploy.prototxt", spec)
    feed = {"data": cv2.dnn.blobFromImage(photo, mean=(104.007, 116.669, 122.679))}
    draw_weights(net := caffe.Net("deploy.prototxt", caffe.TEST), feed)
    net.save(weights := "hed_pretrained_bsds.caffemodel")
    # The first layer pads by 34 more than it needs, and upsampling adds half of its stride.
    crops = (each for each in spec.layer if each.type == "Crop")
    for each, stride in zip(crops, (1, 2, 4, 8, 16), strict=True):
        each.crop_param.offset.append(34 + stride // 2)
    write_prototxt("offsets.prototxt", spec)
    (expected,) = opencv4.run("offsets.prototxt", weights, feed, [])
    assert np.ptp(expected) > 0.1
    assert_close(follow_recipe("HED")["edges"], expected[0, 0], 1e-4)


def test_openpose(photo, opencv4):
    text = inputs(image=(1, 3, 1, 1)) + conv("image", "p0", 2, "kernel_size: 3 pad: 1")
    for n in range(3):
        text += layer("Pooling", f"p{n}", f"p{n + 1}", "pooling_param { kernel_size: 2 stride: 2 }")
    for head, maps in (("parts", 19), ("fields", 38)):
        text += conv("p3", head, maps, "kernel_size: 7 pad: 3")
    net = trained(text + layer("Concat", "parts fields", "net_output"))
    net.save(weights := "pose_iter_440000.caffemodel")
    model = Path("net.prototxt").rename("pose_deploy_linevec.prototxt")
    feed = {"image": cv2.dnn.blobFromImage(photo, 1 / 255, (368, 368))}
    (expected,) = opencv4.run(model, weights, feed, ["parts"])
    assert_close(follow_recipe("OpenPose")["heat_maps"], expected[0, :18], 1e-4)


def test_ssd_rows_are_padded_as_in_opencv4(photo, opencv4):
    text = inputs(data=(1, 3, 300, 300))
    for head, count in (("loc", 4), ("conf", 3)):
        text += conv("data", f"{head}0", count, "kernel_size: 1 stride: 100")
        text += layer("Permute", f"{head}0", f"{head}1", "permute_param { order: [0, 2, 3, 1] }")
        text += layer("Flatten", f"{head}1", head)
    text += layer(
        "PriorBox", "loc0 data", "priors", "prior_box_param { min_size: 60 variance: 0.1 }"
    )
    settings = """detection_output_param { num_classes: 3 code_type: CENTER_SIZE keep_top_k: 200
        share_location: true background_label_id: 0
        confidence_threshold: 0.01 nms_param { nms_threshold: 0.45 top_k: 400 } }"""
    net = trained(text + layer("DetectionOutput", "loc conf priors", "detection_out", settings))
    for weight, bias in net.params.values():
        weight.data[...] /= 300
        bias.data[...] = 0
    net.save(weights := "res10_300x300_ssd_iter_140000.caffemodel")
    model = Path("net.prototxt").rename("deploy.prototxt")

    mean = (104, 177, 123)
    feed = {"data": cv2.dnn.blobFromImage(photo, 1, (300, 300), mean)}
    (expected,) = opencv4.run(model, weights, feed, [])
    assert expected[0, 0, 1].any() and not expected[0, 0, -1].any()
    assert_close(follow_recipe("SSD detectors")["detections"], expected, 1e-4)

    cv2.imwrite("photo.jpg", np.full_like(photo, mean))
    assert_close(runpy.run_path("detect.py")["detections"], np.zeros_like(expected), 0)
