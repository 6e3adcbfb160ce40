"""No state of the cache of compiled kernels stops a run, and nor does an earlier Ctrl-C."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support import needs_unix, write

KERNELS = """
from pycaffe_lite.backends.cpu.jit import entry_point
""" + "".join(f"@entry_point\ndef add_{n}(x):\n    return x + {n}\n" for n in range(6))
CALLS = "from kernels import *\n" + "".join(f"assert add_{n}(1) == {n + 1}\n" for n in range(6))


def run(script):
    environment = {**os.environ, "NUMBA_CACHE_DIR": "cache", "NUMBA_DEBUG_CACHE": "1"}
    command = [sys.executable, "-B", "-c", script]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def test_damaged_files_are_replaced():
    write("kernels.py", KERNELS)
    run(CALLS)
    damages = [lambda x: b"", lambda x: x[: len(x) // 2], lambda x: bytes(len(x))]
    for number in range(6):
        (file,) = Path("cache").rglob(f"*add_{number}*.{'nbi' if number < 3 else 'nbc'}")
        file.write_bytes(damages[number % 3](file.read_bytes()))
    assert run(CALLS).count("data saved") == 6
    assert run(CALLS).count("data loaded") == 6


@needs_unix("a limit on file sizes")
def test_a_full_disk():
    write("kernels.py", KERNELS)
    run(f"import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))\n{CALLS}")
    assert not list(Path("cache").rglob("*.nb?"))


def test_ctrl_c_at_any_moment_of_waking_the_threads_jams_nothing():
    run("""
import faulthandler, itertools, sys, time
from pycaffe_lite.backends.cpu.team import _TEAM

_TEAM.wake(2)
faulthandler.dump_traceback_later(60, exit=True)
for moment in range(12):
    moments = itertools.count()

    def interrupt(frame, event, arg):
        if event in ("call", "c_return") and next(moments) == moment:
            raise KeyboardInterrupt

    time.sleep(0.05)  # For the worker to fall asleep.
    try:
        sys.setprofile(interrupt)
        _TEAM.wake(2)
        sys.setprofile(None)
    except KeyboardInterrupt:
        _TEAM.wake(2)
""")
