"""Every layer's backward against finite differences, in float64, along random directions."""

import numpy as np
import pytest

import pycaffe_lite as caffe
from pycaffe_lite import backends
from pycaffe_lite.backends.reference import Backend
from tests.gradient_check import check_gradients
from tests.parity.building import one_layer
from tests.parity.families import FAMILIES
from tests.support import conv, dense, inputs, layer

CHECKED = [family for family in FAMILIES if getattr(family.module, "CHECK_GRADIENTS", False)]


@pytest.fixture(autouse=True)
def in_float64():
    with backends.using(Backend(np, np.float64)):
        yield


@pytest.mark.parametrize("family", CHECKED, ids=lambda family: family.name)
def test_layer(family):
    family.prepare()
    for case in family.cases(12):
        if case.get("backward", True):
            # Ties and exact zeros sit on kinks, where there is no derivative.
            values = {k: v for k, v in case["values"].items() if k != "x" or isinstance(v, str)}
            check_gradients(case["net"], values, case["phase"])


def test_scale_accumulates_with_nothing_outside_it():
    for shape, settings in [((1, 3, 2, 2), ""), ((1, 3), ""), ((2, 3), "axis: 0 num_axes: -1")]:
        case = one_layer("Scale", f"scale_param {{ bias_term: true {settings} }}", x=shape)
        check_gradients(case["net"])


def test_probabilities_from_softmax_with_loss_have_a_gradient():
    case = one_layer("SoftmaxWithLoss", "", "loss prob", x=(3, 4), label=(3,))
    check_gradients(case["net"], {"label": 4})


IN_PLACE = {
    "ReLU": layer("ReLU", "a", "a"),
    "negative ReLU": layer("ReLU", "a", "a", "relu_param { negative_slope: -0.5 }"),
    "Sigmoid": layer("Sigmoid", "a", "a"),
    "TanH": layer("TanH", "a", "a"),
    "Softmax": layer("Softmax", "a", "a"),
    "Dropout": layer("Dropout", "a", "a"),
    "BatchNorm": layer("BatchNorm", "a", "a"),
    "Scale": layer("Scale", "a", "a"),
    "Convolution": conv("a", "a", 3, "kernel_size: 3 pad: 1"),
    "Pooling": layer("Pooling", "a", "a", "pooling_param { pool: AVE kernel_size: 3 pad: 1 }"),
}


@pytest.mark.parametrize("first", IN_PLACE)
def test_any_two_layers_in_place(first):
    for second in IN_PLACE.values():
        second = second.replace('name: "', 'name: "second ')
        start = (
            "force_backward: true " + inputs(x=(2, 2, 3, 3)) + conv("x", "a", 3, "kernel_size: 1")
        )
        check_gradients(start + IN_PLACE[first] + second + dense("a", "y", 2), phase=caffe.TRAIN)
