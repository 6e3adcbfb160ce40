"""The log, as commands use it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from pycaffe_lite.core.ranks import job
from pycaffe_lite.files import reporting
from pycaffe_lite.logs import SETTINGS, log, printable

__all__ = ["log", "logging_as_asked", "printable"]

_ERRORS = 2


@contextmanager
def logging_as_asked(folder: str | None, least_severity: int) -> Iterator[None]:
    """With a folder, the lines also go into a new file there. Only rank 0 logs more than errors."""
    if job().rank:
        folder, least_severity = None, max(least_severity, _ERRORS)
    if folder:
        with reporting("write logs in", folder):
            Path(folder).mkdir(parents=True, exist_ok=True)
        SETTINGS.copy = Path(folder, f"caffe.log.INFO.{datetime.now():%Y%m%d-%H%M%S}.{os.getpid()}")
    SETTINGS.least_severity = least_severity
    try:
        yield
    finally:
        SETTINGS.least_severity, SETTINGS.copy = 0, None
