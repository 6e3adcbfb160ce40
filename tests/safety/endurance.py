"""Trains on each source with tests and snapshots, and watches the process's memory and files.

python -m tests.safety.endurance [--iterations 20000] [SOURCE ...]
"""

import argparse
import ctypes
import gc
import re
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path

from tests.safety.runs import FORMATS, SOURCES, solver_on, write_data

READINGS = 20
# The resident size steps up and down by some MiB, so it can show only a gross leak.
ALLOWED_GROWTH = {"resident MiB": 8, "heap MiB": 1, "Python blocks": 5000, "open files": 3}


class HeapInfo(ctypes.Structure):
    """glibc's mallinfo2."""

    _fields_ = [("sizes", ctypes.c_size_t * 10)]


def readings():
    resident = re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    (mallinfo := ctypes.CDLL(None).mallinfo2).restype = HeapInfo
    *_, mapped, _, _, in_use, _, _ = mallinfo().sizes
    files = len(list(Path("/proc/self/fd").iterdir()))
    return int(resident) / 2**10, (mapped + in_use) / 2**20, sys.getallocatedblocks(), files


def watch(source, file_format, iterations):
    """Returns whether all stayed flat after the first tenth of the run."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_data(source)
        settings = f"snapshot: 100 snapshot_format: {file_format} display: 10 average_loss: 10"
        solver, history = solver_on(source, "Adam", settings), []
        for _ in range(READINGS):
            solver.step(iterations // READINGS)
            gc.collect()
            history.append(readings())
    series = dict(zip(ALLOWED_GROWTH, zip(*history[1:], strict=True), strict=True))
    growth = {name: max(values) - values[0] for name, values in series.items()}
    parts = (f"{name} {series[name][0]:.0f} + {round(growth[name], 2)}" for name in series)
    print(f"{source}, {file_format}: {', '.join(parts)}", flush=True)
    return all(growth[name] <= most for name, most in ALLOWED_GROWTH.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help=", ".join(SOURCES))
    parser.add_argument("--iterations", type=int, default=20_000)
    args = parser.parse_args()
    flat = []
    for number, source in enumerate(args.sources or SOURCES):
        # A process of its own, or it could grow unseen into memory that the last run freed.
        with ProcessPoolExecutor(1) as pool:
            run = pool.submit(watch, source, [*FORMATS][number % 2], args.iterations)
            flat.append(run.result())
    sys.exit(not all(flat))
