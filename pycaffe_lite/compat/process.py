"""pycaffe's stopwatch, and its account of the other solvers in a run. Here there are none."""

from pycaffe_lite.errors import DeviceError
from pycaffe_lite.net.timing import clock

_ALONE = "training runs as one solver; raise iter_size for a larger batch"


class Timer:
    """Measures from `start` to `stop`, waiting for the GPU's queued work at both."""

    def __init__(self) -> None:
        self._started: float | None = None
        self._seconds = 0.0

    def start(self) -> None:
        if self._started is None:
            self._started = clock()

    def stop(self) -> None:
        if self._started is not None:
            self._seconds, self._started = clock() - self._started, None

    @property
    def ms(self) -> float:
        """The last span, in milliseconds. Reading it stops the timer."""
        self.stop()
        return 1000 * self._seconds


class NCCL:
    def __init__(self, solver: object, uid: object) -> None:
        raise DeviceError(f"there is no NCCL: {_ALONE}")


def has_nccl() -> bool:
    return False


def solver_count() -> int:
    return 1


def solver_rank() -> int:
    return 0


def set_solver_count(count: int) -> None:
    if count != 1:
        raise DeviceError(f"there cannot be {count} solvers: {_ALONE}")


def set_solver_rank(rank: int) -> None:
    if rank != 0:
        raise DeviceError(f"there is no rank {rank}: {_ALONE}")


def set_multiprocess(enabled: bool) -> None:
    """Makes no difference to one solver."""
