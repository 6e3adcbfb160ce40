"""Runs an export in ONNX Runtime beside the net that it came from."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime

from pycaffe_lite.backends.arrays import Shape
from pycaffe_lite.errors import ExportError
from pycaffe_lite.net import Net
from pycaffe_lite.net.deploy import relative_error

_ERRORS_ONLY = 3


def open_session(model: bytes | str) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ERRORS_ONLY
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def errors_against(
    net: Net, model: onnx.ModelProto, blobs: Sequence[str], trials: Sequence[Mapping[str, Shape]]
) -> dict[str, float]:
    """The worst error in each of `blobs`, the model's outputs, on random inputs of those shapes."""
    random = np.random.default_rng(0)
    feeds = [
        {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        for shapes in trials
    ]
    try:
        session = open_session(model.SerializeToString())
        results = [session.run(None, feed) for feed in feeds]
    except Exception as error:  # ONNX Runtime's exceptions have no base of their own.
        raise ExportError(f"ONNX Runtime cannot run the export: {error}") from error

    worst = dict.fromkeys(blobs, 0.0)
    for feed, result in zip(feeds, results, strict=True):
        for name, values in feed.items():
            net.blobs[name].reshape(*values.shape)
            net.blobs[name].values.assign(values)
        net.run_forward()
        for name, found in zip(blobs, result, strict=True):
            expected = net.blobs[name].values.read_on_host()
            if not np.isfinite(expected).all():
                raise ExportError(f"the net's own '{name}' is not finite; check its weights")
            worst[name] = max(worst[name], relative_error(found, expected))
    return worst
