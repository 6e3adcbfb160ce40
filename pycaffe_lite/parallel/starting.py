"""Starting ranks on this machine, for a command that no launcher has started."""

import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from importlib.util import find_spec

from pycaffe_lite.errors import DeviceError
from pycaffe_lite.parallel.launchers import OUR_COUNT
from pycaffe_lite.parallel.orders import ORDERS_FOLDER


def find_mpiexec() -> str:
    """That of Python's own environment comes first, as its MPI library does for mpi4py."""
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if not (find_spec("mpi4py") and (mpiexec := shutil.which("mpiexec", path=folders))):
        raise DeviceError(
            "training on several GPUs needs mpi4py and mpiexec, which the `mpi` extra installs"
        )
    return mpiexec


def start_ranks(count: int, words: Sequence[str], orders: str) -> subprocess.Popen[bytes]:
    """Runs `pycaffe-lite WORDS` on each, with their log in the result's `stderr`.

    They are out of the terminal's reach, since mpiexec would not survive its signals, and take
    their orders from that folder instead.
    """
    # Windows' launchers spell hosts in ways of their own, and stay on this machine without any.
    host = [] if os.name == "nt" else ["-host", f"localhost:{count}"]
    placement = [*host, "-n", str(count)]
    path = os.pathsep.join([*sys.path, *filter(None, [os.environ.get("PYTHONPATH")])])
    return subprocess.Popen(
        [find_mpiexec(), *placement, sys.executable, "-P", "-m", "pycaffe_lite", *words],
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env={**os.environ, OUR_COUNT: str(count), ORDERS_FOLDER: orders, "PYTHONPATH": path},
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # The same, on Windows.
    )
