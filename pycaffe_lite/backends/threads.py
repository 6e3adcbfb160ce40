"""How many threads the tuned CPU kernels use."""

import os
from contextlib import suppress
from functools import cache
from math import ceil
from pathlib import Path

from pycaffe_lite.errors import DeviceError

MAX_THREADS = 1024

_chosen: int | None = None


def set_num_threads(count: int | None) -> None:
    """None, the default, is one thread for each core that the process may use."""
    global _chosen
    if count is not None and not 1 <= count <= MAX_THREADS:
        raise DeviceError(f"the number of threads must be from 1 to {MAX_THREADS}, not {count}")
    _chosen = count


def get_num_threads() -> int:
    return _chosen or _usable_cores()


@cache
def _usable_cores() -> int:
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    cores = len(os.sched_getaffinity(0))
    with suppress(OSError):
        memberships = Path("/proc/self/cgroup").read_text()
        return min([cores, *cpu_quotas(memberships, Path("/sys/fs/cgroup"))])
    return cores


def cpu_quotas(memberships: str, mount: Path) -> list[int]:
    """The limits, in cores, of a process's control groups and their parents."""
    quotas = []
    for line in memberships.splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]  # v1, v2
        for level in (group, *group.parents):
            with suppress(OSError, ValueError):  # No such file, or the quota is "max".
                text = " ".join((mount / controllers / level / file).read_text() for file in files)
                quota, period = map(int, text.split())
                quotas += [ceil(quota / period)] * (quota > 0)
    return quotas
