"""How a command steers the ranks that it has started: by files, which work on any system.

Windows has no signal that an mpiexec would pass on.
"""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from pycaffe_lite.core.ranks import job

ORDERS_FOLDER = "PYCAFFE_LITE_ORDERS"
"""The variable that names the folder."""
_POLL_SECONDS = 0.05


def give_order(folder: str, name: str) -> None:
    with suppress(OSError):  # On Windows, if the last such order is just being taken.
        Path(folder, name).touch()


@contextmanager
def following_orders(actions: Mapping[str, Callable[[], None]]) -> Iterator[None]:
    """Rank 0 calls the action of that name for each order. Actions may change meanwhile."""
    if job().rank or not (folder := os.environ.get(ORDERS_FOLDER)):
        yield
        return
    ended = threading.Event()

    def follow() -> None:
        while not ended.wait(_POLL_SECONDS):
            for name, action in list(actions.items()):
                with suppress(OSError):
                    Path(folder, name).unlink()
                    action()

    threading.Thread(target=follow, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
