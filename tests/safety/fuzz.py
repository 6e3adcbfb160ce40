"""Feeds damaged files to the readers, and lists whatever comes out other than a CaffeError.

    python -m tests.safety.fuzz [--seconds 30] [--seed 0] [TARGET ...]

A trial follows from its target and its seed, so `--seed N --seconds 0` repeats one.
"""

import argparse
import itertools
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import chdir
from pathlib import Path
from random import Random

import pycaffe_lite as caffe
from tests.safety.fuzz_targets import TARGETS

MEMORY_CAP, SECONDS_PER_TRIAL = 4 * 2**30, 30


def run_trials(name, deadline, backend, seed, refusals, faults):
    """Runs in a process of its own, which a crash or a hang ends."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    warnings.simplefilter("error")
    caffe.set_cpu_backend(backend)
    trial, kinds = TARGETS[name](), set()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Image libraries complain there.
    for seed.value in itertools.count(seed.value):  # noqa: B020
        signal.alarm(SECONDS_PER_TRIAL)
        try:
            trial(Random(seed.value))
        except caffe.CaffeError:
            refusals.value += 1
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = [f for f in frames if "pycaffe_lite" in f.filename][-1:] or frames[-1:]
            kind = f"{type(error).__name__} at {Path(last[0].filename).name}:{last[0].lineno}"
            if kind not in kinds:
                kinds.add(kind)
                faults.value += 1
                print(f"  {name}, seed {seed.value}: {kind}: {ascii(str(error))[:150]}", flush=True)
        if time.time() > deadline:
            return


def fuzz(name, first_seed, seconds, backend):
    """Returns the number of faults."""
    context, deadline = multiprocessing.get_context("fork"), time.time() + seconds
    seed, refusals, faults = shared = [context.RawValue("q", n) for n in (first_seed, 0, 0)]
    while seed.value == first_seed or time.time() < deadline:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            worker = context.Process(target=run_trials, args=(name, deadline, backend, *shared))
            worker.start()
            worker.join()
        if worker.exitcode:
            faults.value += 1
            print(f"  {name}, seed {seed.value}: the process ended with {worker.exitcode}")
        seed.value += 1
        if worker.exitcode > 0:  # The target itself is broken.
            break
    trials = seed.value - first_seed
    print(
        f"{name}: {trials:,} trials, {refusals.value:,} refused, {faults.value} faults", flush=True
    )
    return faults.value


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=float, default=30, help="for each target")
    parser.add_argument("--seed", type=int, default=0, help="of the first trial")
    parser.add_argument("--backend", choices=["numpy", "cpu"], default="numpy")
    args = parser.parse_args()
    names = args.targets or TARGETS
    sys.exit(sum(fuzz(name, args.seed, args.seconds, args.backend) for name in names) > 0)
