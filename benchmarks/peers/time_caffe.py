"""Times a solver's iterations or a net's forward passes, in real Caffe or in pycaffe-lite.

Usage: time_caffe.py MODULE PROTOTXT [gpu | WEIGHTS] SECONDS
"""

import importlib
import sys

import numpy as np
from reporting import megabytes, report

module, path, *options, seconds = sys.argv[1:]
caffe = importlib.import_module(module)
if module == "pycaffe_lite" and "gpu" not in options:
    importlib.import_module("pycaffe_lite.backends.cpu")  # It is otherwise imported on first use.
memory_after_imports = megabytes("VmRSS")
gpu = []
if "gpu" in options:
    caffe.set_mode_gpu()
    cupy = importlib.import_module("cupy")
    gpu = [cupy.cuda.runtime.deviceSynchronize, cupy.get_default_memory_pool().total_bytes]

solver = caffe.get_solver(path) if path.endswith("_solver.prototxt") else None
net = solver.net if solver else caffe.Net(path, caffe.TEST)
weights = [option for option in options if option.endswith(".caffemodel")]
for file in weights:
    net.copy_from(file)
for name in net.inputs:
    values = net.blobs[name].data
    values[...] = np.random.uniform(0, 10 if name == "label" else 1, values.shape)
    if name == "cont":
        values[0], values[1:] = 0, 1
for layer in net.layers:
    if layer.type == "BatchNorm" and not (solver or weights):
        layer.blobs[1].data[...] = layer.blobs[2].data[...] = 1


def infer(passes):
    for _ in range(passes):
        net.forward()


report(solver.step if solver else infer, float(seconds), memory_after_imports, *gpu)
