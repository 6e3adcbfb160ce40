"""The stopwatch that every contestant uses."""

import json
import re
from pathlib import Path
from statistics import median
from time import perf_counter

WARM_UP_ITERATIONS, LAPS = 3, 5


def megabytes(field):
    # getrusage would also count the parent's memory at the moment of the fork.
    return int(re.search(field + r":\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def report(run, seconds, memory_after_imports, wait=lambda: None, gpu_bytes=lambda: 0):
    """Times `run(iterations)` for about that long, and prints the figures.

    `wait` returns when a GPU has done all that it was given.
    """

    def lap(iterations):
        start = perf_counter()
        run(iterations)
        wait()
        return (perf_counter() - start) / iterations

    lap(WARM_UP_ITERATIONS)
    iterations = max(1, round(seconds / LAPS / lap(1)))
    time = median(lap(iterations) for _ in range(LAPS))
    peak = megabytes("VmHWM")
    memory = {"peak": peak, "added": peak - memory_after_imports, "gpu": gpu_bytes() / 2**20}
    print(json.dumps({"ms": 1000 * time, **memory}))
