"""Running an exported file."""

import numpy as np

from pycaffe_lite.export.verify import open_session
from tests.export.support import run_in_opencv


def results_of(net, feed):
    """The outputs of the net's export, net.onnx, in each runtime that has its operators."""
    session = open_session("net.onnx")
    names = [output.name for output in session.get_outputs()]
    feed = {x.name: np.asarray(feed[x.name], np.float32) for x in session.get_inputs()}
    results = {"ONNX Runtime": session.run(names, feed)}
    if all(layer.type != "ROIPooling" for layer in net.layers):
        results["OpenCV 5"] = run_in_opencv("net.onnx", feed, names)
    return {runtime: dict(zip(names, arrays, strict=True)) for runtime, arrays in results.items()}
