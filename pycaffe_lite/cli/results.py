"""Reading a training log for a command."""

from pycaffe_lite.files import StrPath
from pycaffe_lite.logs import log
from pycaffe_lite.training_log import TrainingLog, read_log

_MOST_LISTED = 5


def read_results(path: StrPath) -> TrainingLog:
    """Warns of the lines that had to be left out."""
    results = read_log(path)
    if unread := results.unread:
        listed = ", ".join(map(str, unread[:_MOST_LISTED]))
        more = f" and {len(unread) - _MOST_LISTED} more" * (len(unread) > _MOST_LISTED)
        lines = f"line{'s' * (len(unread) > 1)} {listed}{more}"
        log(f"{path}: left out {lines}, damaged or in an unknown form", severity="W")
    return results
