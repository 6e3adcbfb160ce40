"""Calls a function on each case under real Caffe's Python. `RealCaffe.call` starts it.

Caffe refuses by aborting, so each call gets a process of its own.
Usage: calls.py MODULE.py FUNCTION FOLDER, which has cases.json and gets one .npz for each case.
"""

import json
import resource
import runpy
import sys
from multiprocessing import get_context
from pathlib import Path

import numpy as np

AT_ONCE = 3


def call(function, case, results):
    np.savez(results, **function(caffe, case))


if __name__ == "__main__":
    import caffe

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    function, folder = runpy.run_path(sys.argv[1])[sys.argv[2]], Path(sys.argv[3])
    cases = json.loads((folder / "cases.json").read_text())
    running = []
    for number, case in enumerate(cases):
        if len(running) == AT_ONCE:
            running.pop(0).join()
        arguments = function, case, folder / f"{number}.npz"
        running.append(get_context("fork").Process(target=call, args=arguments))
        running[-1].start()
    for process in running:
        process.join()
