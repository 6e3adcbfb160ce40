"""Export to ONNX."""

import os

import pycaffe_lite.export.lowerings  # noqa: F401 (before a user's own, which may replace them)
from pycaffe_lite.export.exporter import ExportReport, export_files, export_onnx
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.registry import compares, lowers, samples

# ONNX Runtime reports on its use over the network, unless it finds this when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = [
    "ExportReport",
    "OnnxGraph",
    "Tensor",
    "compares",
    "export_files",
    "export_onnx",
    "lowers",
    "samples",
]
