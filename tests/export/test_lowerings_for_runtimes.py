"""What other runtimes ask of the lowerings: half precision, and forms that they can load."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from scipy.ndimage import uniform_filter

import pycaffe_lite as caffe
from tests.export.support import trained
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
