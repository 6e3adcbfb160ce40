"""pycaffe's stopwatch, and its account of the other solvers in a run."""

from pycaffe_lite.core.ranks import job
from pycaffe_lite.errors import DeviceError
from pycaffe_lite.net.timing import clock

_HOW = "start the solvers with mpiexec, and make them in a `with caffe.data_parallel()` block"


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
        raise DeviceError(f"there is no NCCL: {_HOW}")


def has_nccl() -> bool:
    return False


def solver_count() -> int:
    return job().count


def solver_rank() -> int:
    return job().rank


def set_solver_count(count: int) -> None:
    if count != solver_count():
        raise DeviceError(f"the number of solvers is {solver_count()}, not {count}: {_HOW}")


def set_solver_rank(rank: int) -> None:
    if rank != solver_rank():
        raise DeviceError(f"this is rank {solver_rank()}, not {rank}: {_HOW}")


def set_multiprocess(enabled: bool) -> None:
    """Makes no difference: each solver of a run has a process of its own."""
