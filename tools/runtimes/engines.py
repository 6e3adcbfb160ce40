"""Each runtime's way to run net.onnx, in float32 and on one thread.

As a script, it runs the named one on feed.npz and writes found.npz, in the working folder.
"""

import shutil
import subprocess
import sys
from importlib.metadata import distribution
from tempfile import TemporaryDirectory

import numpy as np

Arrays = dict[str, np.ndarray]


def in_onnx_runtime(feed: Arrays, outputs: list[str]) -> list[np.ndarray]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession("net.onnx", options).run(outputs, feed)


def in_opencv(feed: Arrays, outputs: list[str]) -> list[np.ndarray]:
    import cv2

    cv2.setNumThreads(1)
    net = cv2.dnn.readNetFromONNX("net.onnx")
    for name, values in feed.items():
        net.setInput(values, name)
    return net.forward(outputs)


def in_openvino(feed: Arrays, outputs: list[str]) -> list[np.ndarray]:
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    results = openvino.Core().compile_model("net.onnx", "CPU", settings)(feed)
    return [results[name] for name in outputs]


def in_ncnn(feed: Arrays, outputs: list[str]) -> list[np.ndarray]:
    """ncnn numbers the inputs and outputs, and its tensors have no batch axis."""
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = 1
    net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = net.opt.use_fp16_packed = False
    net.opt.use_bf16_storage = False
    with TemporaryDirectory() as folder:
        _convert_for_ncnn(feed, folder)
        if net.load_param(f"{folder}/net.ncnn.param") or net.load_model(f"{folder}/net.ncnn.bin"):
            sys.exit("ncnn does not load what pnnx wrote")
    run = net.create_extractor()
    for number, values in enumerate(feed.values()):
        run.input(f"in{number}", ncnn.Mat(values[0] if len(values) == 1 else values).clone())
    statuses, results = zip(*(run.extract(f"out{n}") for n in range(len(outputs))), strict=True)
    if any(statuses):
        sys.exit("ncnn does not run what pnnx wrote")
    return [np.array(result) for result in results]


def _convert_for_ncnn(feed: Arrays, folder: str) -> None:
    # The program itself needs no PyTorch, which the Python package around it imports.
    pnnx = distribution("pnnx").locate_file("pnnx/pnnx")
    shapes = ",".join(str(list(x.shape)).replace(" ", "") for x in feed.values())
    command = [pnnx, shutil.copy("net.onnx", folder), f"inputshape={shapes}", "fp16=0"]
    subprocess.run(command, check=True, cwd=folder)


ENGINES = {
    "ONNX Runtime": ("onnxruntime", in_onnx_runtime),
    "OpenCV": ("opencv-contrib-python-headless", in_opencv),
    "OpenVINO": ("openvino", in_openvino),
    "ncnn": ("ncnn", in_ncnn),
}
"""The package and the function of each."""

if __name__ == "__main__":
    _, engine = ENGINES[sys.argv[1]]
    np.savez("found.npz", *engine(dict(np.load("feed.npz")), list(np.load("expected.npz"))))
