"""Fast R-CNN's layer."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from pycaffe_lite.backends.arrays import Array, Shape
from pycaffe_lite.dialects.frcnn.regions import ROIPooling
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.registry import lowers, samples


@lowers("ROIPooling")
def roi_pooling(g: OnnxGraph, layer: ROIPooling, x: Tensor, regions: Tensor) -> Tensor:
    """OpenCV 5 cannot run it."""
    g.watch(regions)
    rows = regions if len(regions.shape) == 2 else g.reshape(regions, [-1, 5])
    return g.op("MaxRoiPool", x, rows, pooled_shape=layer.bins, spatial_scale=layer.scale)


@samples("ROIPooling", bottom=1)
def regions_in_the_image(layer: ROIPooling, shapes: Sequence[Shape], random: Generator) -> Array:
    (images, _, height, width), count = shapes[0], shapes[1][0]
    corners = np.sort(random.random((count, 2, 2)), axis=1) * (width - 1, height - 1) / layer.scale
    rows = np.column_stack([random.integers(images, size=count), corners.reshape(count, 4)])
    return rows.reshape(shapes[1])
