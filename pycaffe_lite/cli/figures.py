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
        from matplotlib.ticker import LogFormatter, LogFormatterMathtext
    except ImportError:
        raise CaffeError("drawing needs matplotlib, which the `plot` extra installs") from None
    # A $ in a name must not start a formula. Log axes then need tick labels without formulas.
    with rc_context(
        {"text.parse_math": False, "text.usetex": False, "axes.formatter.use_mathtext": False}
    ):
        yield (figure := Figure(layout="constrained"))
        for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
            for ticker in (axis.major, axis.minor):
                if isinstance(ticker.formatter, LogFormatterMathtext):
                    ticker.formatter = LogFormatter()
                    ticker.formatter.set_axis(axis)
        with staged(path) as draft:
            figure.savefig(draft, format=kind, dpi=110)
