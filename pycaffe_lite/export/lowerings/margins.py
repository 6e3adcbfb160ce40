"""The forks' classifiers with a margin. Inference gives them no labels, so they apply none."""

from pycaffe_lite.export.lowerings.dense import inner_product
from pycaffe_lite.export.registry import lowers

lowers("MarginInnerProduct", "LargeMarginInnerProduct")(inner_product)
