"""What other runtimes ask of the lowerings: half precision, and forms that they can load."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from scipy.ndimage import uniform_filter

import pycaffe_lite as caffe
from tests.export.support import assert_exports_right, trained
from tests.support import assert_close, inputs, layer


def run_in_halves(x):
    """Every tensor is rounded to float16. ONNX Runtime would compute in float32 on a CPU."""
    model = onnx.load("net.onnx")
    for constant in model.graph.initializer:
        if (values := numpy_helper.to_array(constant)).dtype == np.float32:
            constant.CopyFrom(numpy_helper.from_array(values.astype(np.float16), constant.name))
    (y,) = ReferenceEvaluator(model).run(None, {"x": x})
    assert y.dtype == np.float16
    return y.astype(np.float32)


@pytest.mark.parametrize("alpha", [5e-5, 1e-2, -1e-7])
def test_lrn_within_a_channel_survives_half_precision(alpha):
    settings = f"lrn_param {{ norm_region: WITHIN_CHANNEL local_size: 3 alpha: {alpha} }}"
    caffe.export_onnx(
        trained(inputs(x=(1, 2, 5, 5)) + layer("LRN", "x", "y", settings)), "net.onnx"
    )
    x = np.random.default_rng(0).uniform(-2000, 2000, (1, 2, 5, 5)).astype(np.float16)
    mean = uniform_filter(np.float64(x) ** 2, (1, 1, 3, 3), mode="constant")
    assert_close(run_in_halves(x), x * (1 + alpha * mean) ** -0.75, 4 * np.finfo(np.float16).eps)


@pytest.mark.parametrize("method", ["AVE", "MAX"])
@pytest.mark.parametrize("dynamic", [True, False])
@pytest.mark.parametrize(
    "window", ["kernel_size: 3", "kernel_size: 3 pad: 1", "kernel_size: 3 pad: 1 round_mode: FLOOR"]
)
def test_pooling_has_the_equal_pads_that_ncnn_and_pytorch_need(method, window, dynamic):
    settings = f"pooling_param {{ pool: {method} stride: 2 {window} }}"
    net = trained(inputs(x=(1, 2, 8, 7)) + layer("Pooling", "x", "y", settings))
    assert assert_exports_right(net, dynamic=dynamic)[-1].endswith("Pool")
    pads = onnx.helper.get_node_attr_value(onnx.load("net.onnx").graph.node[-1], "pads")
    assert pads[:2] == pads[2:]
