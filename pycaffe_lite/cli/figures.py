"""Writing a matplotlib figure to a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pycaffe_lite.errors import CaffeError, FileError, not_one_of
from pycaffe_lite.files import staged

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg")


@contextmanager
def figure_in(path: Path) -> Iterator[Any]:
    """An empty figure, which is saved when the block ends."""
    if (kind := path.suffix[1:].lower()) not in _FORMATS:
        raise FileError(not_one_of("the picture's extension", kind, _FORMATS))
    try:
        from matplotlib import rc_context
        from matplotlib.figure import Figure
    except ImportError:
        raise CaffeError("drawing needs matplotlib, which the `plot` extra installs") from None
    with rc_context({"text.parse_math": False, "text.usetex": False}):  # Names are plain text.
        yield (figure := Figure(layout="constrained"))
        with staged(path) as draft:
            figure.savefig(draft, format=kind, dpi=110)
