"""Export to ONNX."""

import pycaffe_lite.export.lowerings  # noqa: F401 (before a user's own, which may replace them)
from pycaffe_lite.export.exporter import ExportReport, export_files, export_onnx
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.registry import compares, lowers, samples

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
