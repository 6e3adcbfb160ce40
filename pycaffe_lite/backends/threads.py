"""How many threads the tuned CPU kernels use."""

import os
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from fractions import Fraction
from functools import cache

from pycaffe_lite.errors import DeviceError
from pycaffe_lite.limits import cpu_quotas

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
    """Takes a fair share of the cores. `core_sets` has those of each rank on this machine."""
    global _share
    mine = usable_core_set()
    # A quota is for a whole container, and so for all the ranks in it.
    limits = [fair_share(mine, core_sets), *(quota // len(core_sets) for quota in cpu_quotas())]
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
    return min([len(usable_core_set()), *cpu_quotas()])
