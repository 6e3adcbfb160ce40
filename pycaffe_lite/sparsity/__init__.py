"""What follows training under a penalty: counting zeros, cutting dead units, fixing BatchNorm."""

from pycaffe_lite.sparsity.census import measure_sparsity
from pycaffe_lite.sparsity.recalibration import recalibrate
from pycaffe_lite.sparsity.shrinking import shrink

__all__ = ["measure_sparsity", "recalibrate", "shrink"]
