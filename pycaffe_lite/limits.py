"""The limits on shapes and nesting, and those that Linux sets on memory and cores."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import ceil, prod
from pathlib import Path

from pycaffe_lite.errors import CaffeError

MAX_AXES = 32
MAX_ELEMENTS = 2**31 - 1
MAX_NESTING = 100

_LEAST_CHECKED_BYTES = 2**24
"""Reading the limits takes longer than a smaller allocation does."""
_PROC, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")


def check_shape(shape: Sequence[int], error: type[CaffeError]) -> None:
    if len(shape) > MAX_AXES:
        raise error(f"a blob has at most {MAX_AXES} axes, not {len(shape)}")
    if min(shape, default=0) < 0:
        raise error(f"shape {shape} has a negative size")
    if prod(filter(None, shape)) > MAX_ELEMENTS:  # Nor may an empty blob's other axes be vast.
        raise error(f"shape {shape} has more than the {MAX_ELEMENTS:,} elements of a blob")


def require_memory(need: int, what: str, error: type[CaffeError]) -> None:
    """Other programs' memory counts as free. Where Linux tells of no limit, there is none."""
    for left, limit, name in sorted(_memory_limits()) if need >= _LEAST_CHECKED_BYTES else ():
        if need > left:
            room = f"{size_text(max(0, left))} is left of the {size_text(limit)} of {name}"
            raise error(f"{what} needs {size_text(need)} of memory, but {room}")


def cpu_quotas() -> list[int]:
    """The limits that cgroups set, in cores."""
    found = _cgroup_numbers("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], ["cpu.max"])
    return [ceil(quota / period) for quota, period in found]


def size_text(count: int) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:.0f} MiB"


def _memory_limits() -> Iterator[tuple[int, int, str]]:
    """For each: the bytes that are left, the bytes in all, and its name."""
    sizes = _read(_PROC / "meminfo") + _read(_PROC / "self/status")
    size = {name: 1024 * int(n) for name, n in re.findall(r"^(\w+):\s*(\d+) kB", sizes, re.M)}
    used, swap = size.get("RssAnon", 0), size.get("SwapTotal", 0)
    if physical := size.get("MemTotal"):
        name = "physical memory and swap" if swap else "physical memory"
        yield physical + swap - used, physical + swap, name
    for (limit,) in _cgroup_numbers("memory", ["memory.limit_in_bytes"], ["memory.max"]):
        yield limit + swap - used, limit + swap, "the container's memory limit (cgroup)"
    for limit in map(int, re.findall(r"address space +(\d+)", _read(_PROC / "self/limits"))):
        yield limit - size.get("VmSize", 0), limit, "the address-space limit (ulimit -v)"


def _cgroup_numbers(controller: str, v1: list[str], v2: list[str]) -> Iterator[list[int]]:
    """What those files hold, in this process's cgroup and each one above it that sets a limit."""
    for controllers, own in re.findall(r"^\d+:(.*?):/(.*)", _read(_PROC / "self/cgroup"), re.M):
        if controllers and controller not in controllers.split(","):  # Version 2 names none.
            continue
        for group in (Path(own), *Path(own).parents):
            files = [_CGROUPS / controllers / group / name for name in (v1 if controllers else v2)]
            words = " ".join(map(_read, files)).split()
            if words and all(map(str.isdecimal, words)):  # "max" and -1 mean no limit.
                yield list(map(int, words))


def _read(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(errors="replace")
    return ""
