"""Trains on each source with tests and snapshots, and watches the process's memory and files.

python -m tests.safety.endurance [--iterations 20000] [SOURCE ...]
"""

import argparse
import re
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path

from tests.safety.runs import FORMATS, SOURCES, solver_on, write_data

READINGS = 20
ALLOWED_GROWTH_MIB = 2


def resident_mib():
    return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def watch(source, file_format, iterations):
    """Returns whether all stayed flat after the first tenth of the run."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_data(source)
        settings = f"snapshot: 100 snapshot_format: {file_format} display: 10 average_loss: 10"
        solver, memory, files = solver_on(source, "Adam", settings), [], []
        for _ in range(READINGS):
            solver.step(iterations // READINGS)
            memory.append(resident_mib())
            files.append(len(list(Path("/proc/self/fd").iterdir())))
    growth = max(memory[1:]) - memory[1]
    print(
        f"{source}, {file_format}: {memory[1]:.1f} MiB at iteration {2 * iterations // READINGS:,},"
        f" {memory[-1]:.1f} at {solver.iter:,}, at most {growth:.1f} more;"
        f" {files[1]} open files, then {files[-1]}",
        flush=True,
    )
    return growth < ALLOWED_GROWTH_MIB and files[-1] <= files[1] + 2  # Prefetching has some open.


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
