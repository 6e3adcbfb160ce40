"""What Windows does otherwise with open files, locks and signals, played on Linux."""

import os
import signal
import sys
from pathlib import Path
from types import SimpleNamespace


def is_open(path):
    """In this process, which here stands for every program."""
    links = (Path("/proc/self/fd", name) for name in os.listdir("/proc/self/fd"))  # noqa: PTH208
    return os.path.realpath(path) in map(os.path.realpath, links)


def pretend(monkeypatch):
    """No open file can be renamed, replaced or deleted, and locks come from msvcrt."""
    if os.name == "nt":
        return
    import fcntl

    def guarded(change):
        def call(*paths, **options):
            if any(map(is_open, paths)):
                raise PermissionError(13, "Access is denied")
            change(*paths, **options)

        return call

    def locking(descriptor, mode, size):
        fcntl.flock(descriptor, fcntl.LOCK_EX | mode)

    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    msvcrt = SimpleNamespace(locking=locking, LK_LOCK=0, LK_NBLCK=fcntl.LOCK_NB)
    monkeypatch.setitem(sys.modules, "msvcrt", msvcrt)
    monkeypatch.setitem(sys.modules, "fcntl", None)


def pretend_signals():
    """For a whole process. Ctrl-Break is played by SIGQUIT, and `terminate` kills outright."""
    import subprocess

    signal.SIGBREAK = signal.SIGQUIT
    del signal.SIGHUP, signal.SIGUSR1
    subprocess.Popen.terminate = subprocess.Popen.kill
