"""The BN that stores inverse deviations."""

from pycaffe_lite.export.lowerings.scaled_batch_norm import scaled_batch_norm
from pycaffe_lite.export.registry import lowers

lowers("dgd/BN")(scaled_batch_norm)
