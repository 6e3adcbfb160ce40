"""NVIDIA's BatchNorm."""

from pycaffe_lite.export.lowerings.scaled_batch_norm import scaled_batch_norm
from pycaffe_lite.export.registry import lowers

lowers("nvcaffe/BatchNorm")(scaled_batch_norm)
