"""What a second rank gains, and what exchanging gradients costs. Each rank has one thread.

Usage: python benchmarks/ranks.py
It needs Linux, and nothing else running. Under `mpiexec`, it measures that launcher's ranks.
"""

import os
import sys
from statistics import median
from time import perf_counter, sleep
from timeit import repeat

import numpy as np
from contest import scratch_folder_with_mnist
from workloads import shipped, write

import pycaffe_lite as caffe
from pycaffe_lite.core.ranks import ALONE, job, working_with
from pycaffe_lite.data.database import write_database
from pycaffe_lite.data.datum import encode_record
from pycaffe_lite.parallel.launchers import find_launch
from pycaffe_lite.parallel.starting import find_mpiexec
from pycaffe_lite.solver.exchange import Exchange

ROUNDS, EXCHANGES = 15, 30
LAPS = {"cifar10_quick": 6, "lenet": 15}
"""Iterations in a lap."""
COLUMNS = "Net|Gradients, MB|Step alone, ms|Exchange, ms|Speed-up|Without exchange"
SUMMED_FLOATS = (1, 250_000, 25_000_000)


def write_random_cifar():
    images = np.random.default_rng(0).integers(0, 256, (2000, 3, 32, 32), np.uint8)
    records = ((b"%05d" % i, encode_record(image, i % 10)) for i, image in enumerate(images))
    write_database("data/cifar10/cifar10_train_lmdb", records)


def rest_until_all_arrive():
    """A rank that spun here would slow the one that is being timed."""
    from mpi4py import MPI

    arrival = MPI.COMM_WORLD.Ibarrier()
    while not arrival.Test():
        sleep(0.005)
    MPI.COMM_WORLD.Barrier()


def seconds(action, *args):
    """Until the last rank has finished."""
    rest_until_all_arrive()
    start = perf_counter()
    action(*args)
    taken = perf_counter() - start
    rest_until_all_arrive()
    return job().broadcast(max(job().gather(taken), default=0))


def typical_seconds(action, *args):
    """Of a call that keeps the ranks in step by itself."""
    return median(repeat(lambda: action(*args), number=1, repeat=EXCHANGES))


def compare(name, lap):
    """Short laps in turn, so that a drift in the machine's speed cancels."""
    path, ranks = write(shipped(name), name, base_lr=1e-4), job()
    together = caffe.get_solver(path)
    with working_with(ALONE):
        lone = caffe.get_solver(path)
    for solver in (together, lone):
        solver.step(lap)  # Compiles the kernels.
    rounds = [
        (
            seconds(lone.step, 0 if ranks.rank else lap),
            seconds(together.step, lap),
            seconds(lone.step, lap),
        )
        for _ in range(ROUNDS)
    ]
    parameters = together.net.parameters
    return [
        sum(4e-6 * parameter.blob.count for parameter in parameters),
        1000 * median(one for one, _, _ in rounds) / lap,
        1000 * typical_seconds(Exchange(ranks, parameters, together.param).average),
        median(ranks.count * one / joint for one, joint, _ in rounds),
        median(ranks.count * one / apart for one, _, apart in rounds),
    ]


def report():
    yield f"{job().count} ranks. A speed-up is their images a second over those of one process."
    yield "Without exchange, they train apart at the same time: the most that the machine allows.\n"
    yield f"|{COLUMNS}|\n{'|---' * len(COLUMNS.split('|'))}|"
    for name, lap in LAPS.items():
        yield f"|{name}|{'|'.join(f'{figure:.2f}' for figure in compare(name, lap))}|"
    yield "\n|Floats summed over the ranks|ms|\n|---|---|"
    for count in SUMMED_FLOATS:
        time = typical_seconds(job().add_up, np.zeros(count, np.float32))
        yield f"|{count:,}|{1000 * time:.3f}|"


if __name__ == "__main__":
    if not find_launch(os.environ):
        mpiexec = find_mpiexec()
        os.execv(mpiexec, [mpiexec, "-n", "2", sys.executable, __file__])
    caffe.set_num_threads(1)
    with caffe.data_parallel(), scratch_folder_with_mnist():
        write_random_cifar()
        for line in report():
            if job().rank == 0:
                print(line, flush=True)
