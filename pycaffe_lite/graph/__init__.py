"""A net as ops and the values between them, and the passes over it, one to a module."""

import pycaffe_lite.dialects  # noqa: F401 (it registers all the layer types)
from pycaffe_lite.graph.graph import Graph, Op, Value

__all__ = ["Graph", "Op", "Value"]
