"""Caffe for today's Python. Use it as `import pycaffe_lite as caffe`."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pycaffe_lite.aliases import SUBMODULES, SubmoduleFinder, alias_as_caffe
from pycaffe_lite.backends import set_cpu_backend, set_device, set_mode_cpu, set_mode_gpu
from pycaffe_lite.backends.threads import get_num_threads, set_num_threads
from pycaffe_lite.compat.process import (
    NCCL,
    Timer,
    has_nccl,
    set_multiprocess,
    set_solver_count,
    set_solver_rank,
    solver_count,
    solver_rank,
)
from pycaffe_lite.core.blob import Blob
from pycaffe_lite.core.params import BlobList as BlobVec
from pycaffe_lite.core.random import set_random_seed
from pycaffe_lite.core.registry import layer_type_list
from pycaffe_lite.errors import CaffeError
from pycaffe_lite.layer_types.plugin import register_layer
from pycaffe_lite.layer_types.python import UserLayer as Layer
from pycaffe_lite.net import Net
from pycaffe_lite.schema.messages import TEST, TRAIN
from pycaffe_lite.solver import Solver, get_solver
from pycaffe_lite.solver.kinds import (
    AdaDeltaSolver,
    AdaGradSolver,
    AdamSolver,
    NesterovSolver,
    RMSPropSolver,
    SGDSolver,
)

if TYPE_CHECKING:
    from pycaffe_lite import proto
    from pycaffe_lite.checking import check
    from pycaffe_lite.compat import io
    from pycaffe_lite.compat.classifier import Classifier
    from pycaffe_lite.compat.detector import Detector
    from pycaffe_lite.compat.net_spec import NetSpec, layers, params, to_proto
    from pycaffe_lite.export import export_onnx
    from pycaffe_lite.logs import init_log, log
    from pycaffe_lite.parallel import data_parallel
    from pycaffe_lite.sparsity import measure_sparsity, recalibrate, shrink

__version__ = "0.1.0"

__all__ = [
    "NCCL",
    "TEST",
    "TRAIN",
    "AdaDeltaSolver",
    "AdaGradSolver",
    "AdamSolver",
    "Blob",
    "BlobVec",
    "CaffeError",
    "Classifier",
    "Detector",
    "Layer",
    "NesterovSolver",
    "Net",
    "NetSpec",
    "RMSPropSolver",
    "SGDSolver",
    "Solver",
    "Timer",
    "alias_as_caffe",
    "check",
    "data_parallel",
    "export_onnx",
    "get_num_threads",
    "get_solver",
    "has_nccl",
    "init_log",
    "io",
    "layer_type_list",
    "layers",
    "log",
    "measure_sparsity",
    "params",
    "proto",
    "recalibrate",
    "register_layer",
    "set_cpu_backend",
    "set_device",
    "set_mode_cpu",
    "set_mode_gpu",
    "set_multiprocess",
    "set_num_threads",
    "set_random_seed",
    "set_solver_count",
    "set_solver_rank",
    "shrink",
    "solver_count",
    "solver_rank",
    "to_proto",
]

_LOADED_ON_USE = {
    "checking": ("check",),
    "compat.classifier": ("Classifier",),
    "compat.detector": ("Detector",),
    "compat.net_spec": ("NetSpec", "layers", "params", "to_proto"),
    "export": ("export_onnx",),
    "logs": ("init_log", "log"),
    "parallel": ("data_parallel",),
    "sparsity": ("measure_sparsity", "recalibrate", "shrink"),
}

sys.meta_path.insert(0, SubmoduleFinder())


def __getattr__(name: str) -> Any:
    if name in SUBMODULES:
        return import_module(SUBMODULES[name])
    if name == "training_log":
        return import_module(f"{__name__}.{name}")
    for module, names in _LOADED_ON_USE.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
