"""Keeping the launcher alive when the program that reads its output ends.

Ctrl-C on `mpiexec ... | tee log` ends `tee`. mpiexec then dies of writing that it got the signal,
and has the ranks killed, however quiet they keep. A pipe breaks only when it has no reader left, so
a rank holds the launcher's pipes open too, through Linux's /proc.
"""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from time import sleep

_LAUNCHERS = ("mpiexec", "mpirun", "orterun", "prterun")
_POLL_SECONDS = 0.2
_STANDING_BY = os.O_RDONLY | os.O_APPEND
"""O_APPEND has no effect here. It tells other jobs on this pipe that we are not a real reader."""


def stand_by_launchers_pipes(descriptors: Iterable[int]) -> None:
    """Until this process ends. It does nothing without such a launcher on this machine."""
    with suppress(OSError):
        if (launcher := _find_launcher()) is None:
            return
        links = (launcher / "fd" / str(number) for number in descriptors)
        for name, link in {link.readlink(): link for link in links if link.is_fifo()}.items():
            # If the reader is hidden from us, we could not tell when it has gone.
            if readers := list(_readers(name)):
                pipe = os.open(link, _STANDING_BY)
                threading.Thread(target=_take_over, args=(pipe, name, readers), daemon=True).start()


def _find_launcher() -> Path | None:
    parent = os.getppid()
    while parent:
        status = _fields((process := Path("/proc", str(parent))) / "status")
        if status["Name"].startswith(_LAUNCHERS):
            return process
        parent = int(status["PPid"])
    return None


def _take_over(pipe: int, name: Path, readers: list[Path]) -> None:
    """Discards the output once nobody else reads it, or the full pipe would stall the job."""
    while any(_reads(link, name) for link in readers) or (readers := list(_readers(name))):
        sleep(_POLL_SECONDS)
    while os.read(pipe, 2**16):
        pass


def _readers(name: Path) -> Iterator[Path]:
    for process in filter(lambda entry: entry.name.isdecimal(), Path("/proc").iterdir()):
        with suppress(OSError):  # It has ended, or is another user's.
            yield from (link for link in (process / "fd").iterdir() if _reads(link, name))


def _reads(link: Path, name: Path) -> bool:
    with suppress(OSError):
        if link.readlink() == name:
            flags = int(_fields(link.parents[1] / "fdinfo" / link.name)["flags"], 8)
            return not flags & (os.O_WRONLY | os.O_APPEND)
    return False


def _fields(file: Path) -> dict[str, str]:
    lines = (line.partition(":") for line in file.read_text(errors="replace").split("\n"))
    return {key: value.strip() for key, _, value in lines}
