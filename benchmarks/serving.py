"""What a server sees: a new size on each call, idle time between requests, and the first request.

Usage: CAFFE_ZOO=... OPENCV4_PYTHON=... python benchmarks/serving.py
It needs Linux, and nothing else running.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import zoo
from contest import PEERS, THREADS, Contest, Contestant

REQUESTS, GAP = 200, 0.01


def time_pyramid():
    files = (model := zoo.NETS["P-Net"].path), model.with_suffix(".caffemodel")
    pythons = {"pycaffe_lite": sys.executable, "opencv": os.environ["OPENCV4_PYTHON"]}
    commands = {x: [python, PEERS / "time_pyramid.py", x, *files] for x, python in pythons.items()}
    contest = Contest({x: Contestant(command, THREADS) for x, command in commands.items()}, 3, 1)
    yield "MTCNN's pyramid of ten sizes, ms", contest.best("pycaffe_lite")
    yield "The same in OpenCV 4 / ours", contest.best("opencv") / contest.best("pycaffe_lite")


def time_idling():
    net, waited = zoo.with_random_weights(zoo.deployed(zoo.NETS["P-Net"])), 0
    net.forward()
    start = time.process_time()
    for _ in range(REQUESTS):
        time.sleep(GAP)
        asked = time.perf_counter()
        net.forward()
        waited += time.perf_counter() - asked
    yield "A request to P-Net after 10 ms of quiet, ms", 1000 * waited / REQUESTS
    yield "Its processor time on all threads, ms", 1000 * (time.process_time() - start) / REQUESTS


def time_first_pass():
    script = "import zoo; zoo.with_random_weights(zoo.deployed(zoo.NETS['ResNet-50'])).forward()"
    with TemporaryDirectory() as cache:
        options = {"cwd": Path(__file__).parent, "env": {**os.environ, "NUMBA_CACHE_DIR": cache}}
        for state in ("compiling", "cached"):
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", script], check=True, **options)
            yield f"Seconds to ResNet-50's first result, {state}", time.perf_counter() - start


if __name__ == "__main__":
    for measurements in (time_pyramid, time_idling, time_first_pass):
        for name, figure in measurements():
            print(f"| {name} | {figure:.2f} |", flush=True)
