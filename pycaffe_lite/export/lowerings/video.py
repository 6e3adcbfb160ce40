"""The layers of video-caffe differ from Caffe's only in their settings."""

from pycaffe_lite.export.lowerings.convolution import convolution
from pycaffe_lite.export.lowerings.pooling import pooling
from pycaffe_lite.export.registry import lowers

lowers("NdConvolution")(convolution)
lowers("NdPooling")(pooling)
