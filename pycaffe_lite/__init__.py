"""Caffe for today's Python. Use it as `import pycaffe_lite as caffe`."""

from pycaffe_lite.backends import set_cpu_backend, set_device, set_mode_cpu, set_mode_gpu
from pycaffe_lite.backends.threads import get_num_threads, set_num_threads
from pycaffe_lite.checking import check
from pycaffe_lite.core.blob import Blob
from pycaffe_lite.core.layer import Layer, layer_type_list
from pycaffe_lite.core.random import set_random_seed
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.export import export_onnx
from pycaffe_lite.net import Net
from pycaffe_lite.schema.messages import TEST, TRAIN
from pycaffe_lite.solver import Solver, get_solver
from pycaffe_lite.sparsity import measure_sparsity, recalibrate, shrink

__version__ = "0.1.0"

__all__ = [
    "TEST",
    "TRAIN",
    "Blob",
    "CaffeError",
    "Layer",
    "Net",
    "Solver",
    "check",
    "export_onnx",
    "get_num_threads",
    "get_solver",
    "layer_type_list",
    "measure_sparsity",
    "recalibrate",
    "set_cpu_backend",
    "set_device",
    "set_mode_cpu",
    "set_mode_gpu",
    "set_num_threads",
    "set_random_seed",
    "shrink",
]
