"""What the proximal mode, pruning, noise, a database, a long run, a large batch and start-up cost.

Usage: python benchmarks/overheads.py
It needs Linux, and nothing else running.
"""

import os
import subprocess
import sys
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from timeit import timeit

import numpy as np
from contest import Contest, ours, scratch_folder_with_mnist
from workloads import MODELS, shipped, write

import pycaffe_lite as caffe

LAP, LAPS = 10, 100


def lenet(name, batch=None, **settings):
    """With a `batch`, it has inputs in place of its database."""
    inputs = {"data": (batch, 1, 28, 28), "label": (batch,)} if batch else {}
    return write(shipped("lenet", **inputs), name, **settings)


def time_ratio(solver, base):
    """Short laps in turn, in one process: differences of a few percent drown otherwise."""

    def lap(each):
        start = perf_counter()
        each.step(LAP)
        return perf_counter() - start

    return median(lap(solver) / lap(base) for _ in range(LAPS))


def compare_iterations():
    l1 = {"regularization_type": "L1"}
    proximal = caffe.get_solver(lenet("proximal", regularization_mode="PROXIMAL", **l1))
    yield "Proximal L1 / Caffe's L1", time_ratio(proximal, caffe.get_solver(lenet("l1", **l1)))

    noisy = caffe.get_solver(lenet("noisy", weight_noise=0.2))
    yield "Under weight_noise / plain", time_ratio(noisy, caffe.get_solver(lenet("plain")))

    in_memory = caffe.get_solver(lenet("in_memory", batch=64))
    in_memory.net.blobs["data"].data[...] = np.random.default_rng(0).random((64, 1, 28, 28))
    yield "From LMDB / from memory", time_ratio(caffe.get_solver(lenet("lmdb")), in_memory)

    for name in ("l1", "proximal"):
        late, early = (caffe.get_solver(f"{name}_solver.prototxt") for _ in range(2))
        late.step(9000)
        yield f"Iterations 9,000-10,000 / 0-1,000, {name}", time_ratio(late, early)


def compare_pruning():
    """In all, and not by the median, since only some iterations choose what to keep."""
    for field, target in ("target_sparsity", 0.99), ("target_multiply_adds", 0.1):
        pruning = caffe.get_solver(lenet(field, max_iter=LAP * LAPS * 10 // 9, **{field: target}))
        plain, seconds = caffe.get_solver(lenet("plain")), np.zeros(2)
        for solver in (pruning, plain):  # It compiles.
            solver.step(2)
        for _ in range(LAPS):
            seconds += [timeit(partial(solver.step, LAP), number=1) for solver in (pruning, plain)]
        yield f"Under {field} / plain", seconds[0] / seconds[1]


def compare_batches():
    contest = Contest({n: ours(lenet(f"batch{n}", batch=n)) for n in (64, 640)}, 3, 1.5)
    yield "Batch 640 / batch 64, time", contest.ratio(640, 64)
    yield "Batch 640 / batch 64, memory", contest.figure(640, "added") / contest.figure(64, "added")


def time_start_up():
    solver = MODELS / "lenet" / "lenet_solver.prototxt"
    command = [sys.executable, "-m", "pycaffe_lite", "train", "--solver", solver]
    with TemporaryDirectory() as cache:
        environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
        for state in ("compiling", "cached"):
            start = perf_counter()
            with subprocess.Popen(
                command, stderr=subprocess.PIPE, text=True, env=environment
            ) as run:
                next(line for line in run.stderr if "Iteration 100 (" in line)
                seconds = perf_counter() - start
                run.kill()
            yield f"Seconds to the first test and 100 iterations, {state}", seconds


if __name__ == "__main__":
    with scratch_folder_with_mnist():
        for measurements in (compare_iterations, compare_pruning, compare_batches, time_start_up):
            for name, figure in measurements():
                print(f"| {name} | {figure:.2f} |", flush=True)
