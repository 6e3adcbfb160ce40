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
        if case.get("backward", True) and not case.get("kinked"):
            # Ties and exact zeros sit on kinks, where there is no derivative.
            values = {
                k: v for k, v in case.get("values", {}).items() if k != "x" or isinstance(v, str)
            }
            check_gradients(case["net"], values, case.get("phase", caffe.TRAIN))


def test_scale_accumulates_with_nothing_outside_it():
    for shape, settings in [((1, 3, 2, 2), ""), ((1, 3), ""), ((2, 3), "axis: 0 num_axes: -1")]:
        case = one_layer("Scale", f"scale_param {{ bias_term: true {settings} }}", x=shape)
        check_gradients(case["net"])


def test_probabilities_from_softmax_with_loss_have_a_gradient():
    case = one_layer("SoftmaxWithLoss", "", "loss prob", x=(3, 4), label=(3,))
    check_gradients(case["net"], {"label": 4})


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("Swish", "swish_param { beta: 1.7 }"),
        ("Clip", "clip_param { min: 0.8 max: 1.5 }"),
        ("Pooling", "pooling_param { pool: STOCHASTIC kernel_size: 3 stride: 2 }"),
        ("SPP", "spp_param { pool: STOCHASTIC pyramid_height: 2 }"),
        ("MVN", "mvn_param { eps: 0.5 }"),
    ],
)
@pytest.mark.parametrize("phase", [caffe.TRAIN, caffe.TEST])
def test_what_caffe_cannot_judge(kind, settings, phase):
    check_gradients(one_layer(kind, settings, x=(2, 3, 4, 6))["net"], {"x": "positive"}, phase)


def test_a_parameter_layer_accumulates():
    parameter = layer("Parameter", "", "p", "parameter_param { shape { dim: [2, 3] } }")
    product = layer("Eltwise", "x p", "y", "eltwise_param { operation: PROD }")
    check_gradients("force_backward: true " + inputs(x=(2, 3)) + parameter + product)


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
