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


def find_mpiexec() -> str:
    """That of Python's own environment comes first, as its MPI library does for mpi4py."""
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if not (find_spec("mpi4py") and (mpiexec := shutil.which("mpiexec", path=folders))):
        raise DeviceError(
            "training on several GPUs needs mpi4py and mpiexec, which the `mpi` extra installs"
        )
    return mpiexec


def start_ranks(count: int, words: Sequence[str]) -> subprocess.Popen[bytes]:
    """Runs `pycaffe-lite WORDS` on each, with their log in the result's `stderr`.

    They are out of the terminal's reach, since mpiexec would not survive its SIGHUP.
    """
    placement = ["-host", f"localhost:{count}", "-n", str(count)]
    return subprocess.Popen(
        [find_mpiexec(), *placement, sys.executable, "-P", "-m", "pycaffe_lite", *words],
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env={**os.environ, OUR_COUNT: str(count), "PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,
    )
