"""A Filter that keeps nothing gives the layers after it a batch of no samples."""

import pytest

import pycaffe_lite as caffe
from tests.support import inputs, layer, make_net


def emptied(text, phase):
    net = make_net(text, phase)
    for name in "ab":
        net.blobs[name].reshape(0, *net.blobs[name].shape[1:])
    return net


def test_a_margin_passes_it_on():
    net = emptied(inputs(a=(1, 4), b=(1,)) + layer("LabelSpecificAdd", "a b", "y"), caffe.TRAIN)
    assert net.forward()["y"].shape == (0, 4)


def test_a_detector_refuses_it():
    text = inputs(a=(1, 4), b=(1, 2), priors=(1, 2, 4))
    text += layer("DetectionOutput", "a b priors", "y", "detection_output_param { num_classes: 2 }")
    with pytest.raises(caffe.CaffeError, match="its batch has no images"):
        emptied(text, caffe.TEST).forward()
