"""Finding all that is wrong with a net or a solver at once, with no data and no weights."""

from pycaffe_lite.checking.checker import check
from pycaffe_lite.checking.report import Report

__all__ = ["Report", "check"]
