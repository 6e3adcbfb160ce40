"""A net as ops and the values between them, and the passes over it, one to a module."""

import pycaffe_lite.layer_types  # noqa: F401 (it registers them)
from pycaffe_lite.graph.graph import Graph, Op, Value

__all__ = ["Graph", "Op", "Value"]
