"""Joining the other processes that a launcher has started, and parting from them."""

import atexit
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from pycaffe_lite.backends.threads import own_cores, sharing_cores
from pycaffe_lite.core.ranks import job, working_with
from pycaffe_lite.errors import CaffeError, DeviceError, located
from pycaffe_lite.parallel.launchers import Launch, find_launch

if TYPE_CHECKING:
    from pycaffe_lite.parallel.mpi import MpiRanks


@contextmanager
def data_parallel() -> Iterator[None]:
    """Under an MPI launcher, the solvers made in this block train together with the other ranks'.

    An exception that leaves the block ends them all. Without a launcher, it does nothing.
    """
    if job().count > 1 or (launch := find_launch(os.environ)) is None:
        yield
        return
    ranks = _join(launch)
    with (
        _ending_together(ranks),
        working_with(ranks),
        sharing_cores(ranks.local_cores),
        _sharing_blas(),
    ):
        yield


def _sharing_blas() -> AbstractContextManager[object]:
    """The reference kernels and Python layers call BLAS, which would take every core."""
    from threadpoolctl import ThreadpoolController

    pools = ThreadpoolController()
    greedy = [pool["filepath"] for pool in pools.info() if pool["num_threads"] > own_cores()]
    limit: AbstractContextManager[object] = pools.select(filepath=greedy).limit(limits=own_cores())
    return limit


def _join(launch: Launch) -> "MpiRanks":
    try:
        from pycaffe_lite.parallel.mpi import MpiRanks
    except (ImportError, RuntimeError) as error:  # RuntimeError: there is no MPI library.
        atexit.register(_die_noticeably)
        reason = str(error).partition("\n")[0]
        raise DeviceError(
            f"{launch}, but they need mpi4py to train together, which the `mpi` extra installs: "
            f"{reason}"
        ) from None
    ranks = MpiRanks()
    if ranks.count < launch.least_count:
        raise DeviceError(
            f"{launch}, but mpi4py sees {ranks.count}; use the launcher of the MPI library that "
            "mpi4py loads, or srun's --mpi option"
        )
    return ranks


def _die_noticeably() -> None:
    """After a plain exit, MPICH leaves the ranks that do have mpi4py waiting for this one."""
    sys.stderr.flush()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTERM)


@contextmanager
def _ending_together(ranks: "MpiRanks") -> Iterator[None]:
    """Of the ranks that fail at one point, only the first raises its error."""
    from pycaffe_lite.parallel.mpi import OtherRankFailed

    try:
        yield
        ranks.finish()
    except OtherRankFailed:
        raise
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:
            with _ending_together(ranks):  # It is a way to finish, like any other.
                pass
            raise
        failed = ranks.fail()
        if isinstance(error, SystemExit):  # Every rank keeps it: the launcher mixes statuses.
            raise
        if ranks.rank != failed[0]:
            raise OtherRankFailed(1) from None
        if len(failed) == ranks.count:
            raise
        if isinstance(error, CaffeError):
            raise located(error, f"rank {ranks.rank}") from None
        error.add_note(f"on rank {ranks.rank}")
        raise
