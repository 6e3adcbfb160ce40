"""Depthwise convolution is a Convolution with groups."""

from pycaffe_lite.export.lowerings.convolution import convolution
from pycaffe_lite.export.registry import lowers

lowers("ConvolutionDepthwise", "DepthwiseConvolution")(convolution)
