"""Fast and Faster R-CNN's layers."""

from pycaffe_lite.dialects.frcnn.regions import ROIPooling
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.regions import lowers_proposals, regions_in_the_image
from pycaffe_lite.export.registry import lowers, samples

lowers_proposals("frcnn/Python")
samples("ROIPooling", bottom=1)(regions_in_the_image)


@lowers("ROIPooling")
def roi_pooling(g: OnnxGraph, layer: ROIPooling, x: Tensor, regions: Tensor) -> Tensor:
    """OpenCV 5 cannot run it."""
    g.watch(regions)
    rows = regions if len(regions.shape) == 2 else g.reshape(regions, [-1, 5])
    return g.op("MaxRoiPool", x, rows, pooled_shape=layer.bins, spatial_scale=layer.scale)
