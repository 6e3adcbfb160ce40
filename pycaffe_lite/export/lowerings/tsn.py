"""The layer of Temporal Segment Networks."""

from pycaffe_lite.export.lowerings.happynear import normalize
from pycaffe_lite.export.registry import lowers

lowers("tsn/Normalize")(normalize)
