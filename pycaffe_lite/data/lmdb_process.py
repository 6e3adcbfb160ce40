"""Reading an LMDB that the user's own script has open, since a process can open it only once."""

import os
import pickle
import subprocess
import sys
import weakref
from contextlib import suppress
from pathlib import Path

from pycaffe_lite.data.lmdb_database import Lmdb
from pycaffe_lite.errors import FileError
from pycaffe_lite.files import reporting


class LmdbProcess:
    """Passes each call on to an `Lmdb` in a child process, which ends when this is dropped."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._parent: int | None = None

    def read(self, start: bytes, count: int, wanted: range) -> list[tuple[bytes, bytes]]:
        return self._call("read", start, count, wanted)

    def release_pages(self) -> None:
        self._call("release_pages")

    def _call(self, *request: object) -> list[tuple[bytes, bytes]]:
        # Start anew after a fork or a Ctrl-C, or this call could get another one's answer.
        if self._parent != os.getpid():
            with reporting("start a process to read", self._path):
                self._start()
        self._parent = None
        assert self._child.stdin and self._child.stdout
        try:
            pickle.dump(request, self._child.stdin)
            self._child.stdin.flush()
            answer: list[tuple[bytes, bytes]] | FileError = pickle.load(self._child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise FileError(f"the process that reads the database {self._path} has died") from None
        if isinstance(answer, FileError):
            raise answer
        self._parent = os.getpid()
        return answer

    def _start(self) -> None:
        folders = filter(None, [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")])
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()", self._path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(folders)},
            start_new_session=True,  # Ctrl-C is for the parent to act on.
        )
        weakref.finalize(self, _stop, self._child, os.getpid())


def _stop(child: subprocess.Popen[bytes], parent: int) -> None:
    if parent == os.getpid():
        with suppress(OSError), child:
            child.kill()


def serve() -> None:
    """The child's side."""

    def send(answer: object) -> None:
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.flush()

    try:
        database = Lmdb(Path(sys.argv[1]))
        while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
            method, *args = pickle.load(sys.stdin.buffer)
            send(getattr(database, method)(*args))
    except FileError as error:
        send(error)
