"""The time and the peak memory of exporting large published nets, with the check.

Usage: CAFFE_ZOO=... python benchmarks/export.py
It needs Linux, and nothing else running.
"""

import os
import subprocess
import sys
import time
from contextlib import chdir
from multiprocessing import Process
from tempfile import TemporaryDirectory

import zoo

NETS = {
    "ResNet-50": zoo.NETS["ResNet-50"],
    "PSPNet-50": zoo.Published("pspnet50/pspnet50_ADE20K_473.prototxt", None),
}


def write_weights(published):
    zoo.with_random_weights(zoo.deployed(published)).save("net.caffemodel")


def measure(published):
    # A child's peak starts from its parent's, so this process must stay small.
    (writer := Process(target=write_weights, args=[published])).start()
    writer.join()
    flags = [f"--model={published.path}", "--weights=net.caffemodel", "--output=net.onnx"]
    command, start = [sys.executable, "-m", "pycaffe_lite", "export", *flags], time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit("the export failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


if __name__ == "__main__":
    for name, net in NETS.items():
        with TemporaryDirectory() as folder, chdir(folder):
            seconds, gigabytes = measure(net)
        print(f"| {name} | {seconds:.0f} | {gigabytes:.2f} |", flush=True)
