"""Times inference in ONNX Runtime or in OpenCV 4.

Usage: time_runtime.py onnxruntime INPUT.npy ONNX SECONDS
       time_runtime.py opencv INPUT.npy PROTOTXT WEIGHTS SECONDS
"""

import os
import sys

import numpy as np
from reporting import megabytes, report

name, sample, *files, seconds = sys.argv[1:]
x, threads = np.load(sample), len(os.sched_getaffinity(0))

if name == "opencv":
    import cv2

    memory_after_imports = megabytes("VmRSS")
    cv2.setNumThreads(threads)
    net = cv2.dnn.readNetFromCaffe(*files)
    outputs = net.getUnconnectedOutLayersNames()

    def forward():
        net.setInput(x)
        net.forward(outputs)
else:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    memory_after_imports = megabytes("VmRSS")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(*files, options)
    feeds = {session.get_inputs()[0].name: x}

    def forward():
        session.run(None, feeds)


def infer(passes):
    for _ in range(passes):
        forward()


report(infer, float(seconds), memory_after_imports)
