import re
from pathlib import Path


def report(seconds, iterations):
    """Prints milliseconds per iteration and peak resident megabytes."""
    # getrusage would also count the parent's memory at the moment of the fork.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(1000 * seconds / iterations, int(peak[1]) / 1024)
