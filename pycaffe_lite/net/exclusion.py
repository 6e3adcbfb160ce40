"""Keeps a second thread out of a net that is running."""

from threading import RLock

from pycaffe_lite.errors import NetError


class OneThread:
    """A second thread gets an error. If it waited, its pass would overwrite the first's results."""

    def __init__(self) -> None:
        self._lock = RLock()

    def __enter__(self) -> None:
        if not self._lock.acquire(blocking=False):
            raise NetError(
                "another thread is running this net; give each thread a Net of its own, "
                "which can use the same weights through share_with"
            )

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy of a net is free to run."""
        return OneThread, ()
