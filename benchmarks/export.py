"""Measures the export of ResNet-50, and runs it in ONNX Runtime against OpenCV 4 on Caffe's files.

Usage: OPENCV4_PYTHON=PYTHON python benchmarks/export.py --model ResNet-50-deploy.prototxt
PYTHON is one that has OpenCV 4. Without --weights, the net gets random ones. It needs Linux.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

WARM_UP, RUNS, ROUNDS = 3, 10, 3


def write_random_weights(model, weights):
    """Scaled so that the signal neither dies out nor explodes."""
    import pycaffe_lite as caffe

    net, random = caffe.Net(model, caffe.TEST), np.random.default_rng(0)
    for layer in net.layers:
        for blob in layer.blobs:
            if len(blob.shape) > 1:
                blob.data[...] = random.normal(0, blob.data[0].size ** -0.5, blob.shape)
            elif layer.type in ("BatchNorm", "Scale"):
                blob.data[...] = random.uniform(0.5, 1, blob.shape)
    net.save(weights)


def onnx_runtime(threads, path):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    return lambda x: session.run(None, {session.get_inputs()[0].name: x})[0]


def opencv(threads, model, weights):
    import cv2

    cv2.setNumThreads(threads)
    net = cv2.dnn.readNetFromCaffe(model, weights)

    def forward(x):
        net.setInput(x)
        return net.forward()

    return forward


def time_runtime(runtime, result, threads, *files):
    forward = {"onnx_runtime": onnx_runtime, "opencv": opencv}[runtime](int(threads), *files)
    image, seconds = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32), []
    for _ in range(WARM_UP + RUNS):
        start = time.perf_counter()
        output = forward(image)
        seconds.append(time.perf_counter() - start)
    np.savez(result, output=output, seconds=seconds[WARM_UP:])


def step(python, function, *arguments):
    """In a process of its own, which keeps this one small and lets each peer have its Python."""
    subprocess.run(
        [python, __file__, "--step", function.__name__, *map(str, arguments)], check=True
    )


def measure_export(model, weights, path):
    flags = [f"--model={model}", f"--weights={weights}", f"--output={path}"]
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "pycaffe_lite", "export", *flags])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("the export failed")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--weights")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    if not (opencv_python := os.environ.get("OPENCV4_PYTHON")):
        parser.error("OPENCV4_PYTHON is not set")
    with TemporaryDirectory() as folder:
        path, result = Path(folder, "net.onnx"), Path(folder, "result.npz")
        if not (weights := args.weights):
            weights = Path(folder, "net.caffemodel")
            step(sys.executable, write_random_weights, args.model, weights)
        taken, gigabytes = measure_export(args.model, weights, path)
        peers = {
            "ONNX Runtime on the export": (sys.executable, "onnx_runtime", path),
            "OpenCV 4 on the Caffe files": (opencv_python, "opencv", args.model, weights),
        }
        seconds, outputs = {name: [] for name in peers}, {}
        for name, (python, runtime, *files) in [*peers.items()] * ROUNDS:
            step(python, time_runtime, runtime, result, args.threads, *files)
            with np.load(result) as stored:
                seconds[name].extend(stored["seconds"])
                outputs[name] = stored["output"].ravel()

    print(f"The export, with its check: {taken:.1f} s, {gigabytes:.2f} GiB at the peak")
    for name, times in seconds.items():
        print(f"{name}: {1000 * median(times):.1f} ms an image on {args.threads} threads (median)")
    ours, theirs = outputs.values()
    print(f"Their outputs differ by {abs(ours - theirs).max() / abs(theirs).max():.1e}, relative")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--step"]:
        globals()[sys.argv[2]](*sys.argv[3:])
    else:
        main()
