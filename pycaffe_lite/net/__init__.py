"""From a net's definition to its forward and backward passes."""

from pycaffe_lite.net.net import Net

__all__ = ["Net"]
