"""How many threads the tuned CPU kernels use."""

import os
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import cache
from math import ceil
from pathlib import Path

from pycaffe_lite.errors import DeviceError

MAX_THREADS = 1024

_chosen: int | None = None
_share: int | None = None


def set_num_threads(count: int | None) -> None:
    """None, the default, is one thread for each of `own_cores`."""
    global _chosen
    if count is not None and not 1 <= count <= MAX_THREADS:
        raise DeviceError(f"the number of threads must be from 1 to {MAX_THREADS}, not {count}")
    _chosen = count


def get_num_threads() -> int:
    return _chosen or own_cores()


def own_cores() -> int:
    """The cores that the process may use or, among other ranks, its share of them."""
    return _share or _usable_cores()


@contextmanager
def sharing_cores(core_sets: Sequence[Set[int]]) -> Iterator[None]:
    """Among processes that may run on those cores. This process's set is one of them."""
    global _share
    mine = usable_core_set()
    # A quota is for a whole container, and so for all the ranks in it.
    limits = [fair_share(mine, core_sets), *(quota // len(core_sets) for quota in _quotas())]
    previous, _share = _share, max(1, min(limits))
    try:
        yield
    finally:
        _share = previous


def fair_share(mine: Set[int], core_sets: Sequence[Set[int]]) -> int:
    """Each core is divided among the sets that have it."""
    return int(sum(Fraction(1, sum(core in cores for cores in core_sets)) for core in mine))


def usable_core_set() -> frozenset[int]:
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


@cache
def _usable_cores() -> int:
    return min([len(usable_core_set()), *_quotas()])


def _quotas() -> list[int]:
    with suppress(OSError):
        return cpu_quotas(Path("/proc/self/cgroup").read_text(), Path("/sys/fs/cgroup"))
    return []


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
