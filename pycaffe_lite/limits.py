"""The limits on shapes and nesting, and the memory that this process may still take."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import NamedTuple

from pycaffe_lite.errors import CaffeError

MAX_AXES = 32
MAX_ELEMENTS = 2**31 - 1
MAX_NESTING = 100

_LEAST_CHECKED_BYTES = 2**24
"""Finding the room costs more than a smaller allocation does."""
_PROC, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")


def check_shape(shape: Sequence[int], error: type[CaffeError]) -> None:
    if len(shape) > MAX_AXES:
        raise error(f"a blob has at most {MAX_AXES} axes, not {len(shape)}")
    if min(shape, default=0) < 0:
        raise error(f"shape {shape} has a negative size")
    if prod(filter(None, shape)) > MAX_ELEMENTS:  # Nor may an empty blob's other axes be vast.
        raise error(f"shape {shape} has more than the {MAX_ELEMENTS:,} elements of a blob")


class Room(NamedTuple):
    """What is left under one limit on memory, in bytes."""

    left: int
    limit: int
    name: str

    def __str__(self) -> str:
        left, limit = size_text(max(0, self.left)), size_text(self.limit)
        return f"{left} is left of the {limit} of {self.name}"


def memory_room() -> Room | None:
    """Under the tightest limit that Linux tells of. Other programs' memory counts as free."""
    return min(_rooms(), default=None)


def require_memory(need: int, what: str, error: type[CaffeError]) -> None:
    if need >= _LEAST_CHECKED_BYTES and (room := memory_room()) and need > room.left:
        raise error(f"{what} needs {size_text(need)} of memory, but {room}")


def size_text(count: int) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:.0f} MiB"


def _rooms() -> Iterator[Room]:
    sizes = _read(_PROC / "meminfo") + _read(_PROC / "self/status")
    size = {name: 1024 * int(n) for name, n in re.findall(r"^(\w+):\s*(\d+) kB", sizes, re.M)}
    used, swap = size.get("RssAnon", 0), size.get("SwapTotal", 0)
    if physical := size.get("MemTotal"):
        name = "physical memory and swap" if swap else "physical memory"
        yield Room(physical + swap - used, physical + swap, name)
    for limit in _cgroup_limits():
        yield Room(limit + swap - used, limit + swap, "the container's memory limit (cgroup)")
    for limit in map(int, re.findall(r"address space +(\d+)", _read(_PROC / "self/limits"))):
        yield Room(limit - size.get("VmSize", 0), limit, "the address-space limit (ulimit -v)")


def _cgroup_limits() -> Iterator[int]:
    """Those of this process's group and of the groups above it, in either version of cgroups."""
    for version_1, own in re.findall(r"^\d+:(memory)?:/(.*)", _read(_PROC / "self/cgroup"), re.M):
        name = "memory.limit_in_bytes" if version_1 else "memory.max"
        for group in (Path(own), *Path(own).parents):
            if (limit := _read(_CGROUPS / version_1 / group / name).strip()).isdigit():
                yield int(limit)


def _read(file: Path) -> str:
    with suppress(OSError):
        return file.read_text(errors="replace")
    return ""
