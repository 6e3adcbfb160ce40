"""How much arithmetic a layer's weights take."""

from pycaffe_lite.core.blob import Blob
from pycaffe_lite.layer_types.convolution import ConvolutionBase, Deconvolution
from pycaffe_lite.layer_types.dense import InnerProduct
from pycaffe_lite.layer_types.recurrent import Recurrent
from pycaffe_lite.net.node import Node


def weight_uses(node: Node, weight: Blob) -> int:
    """How often a forward pass multiplies by each element of one of the layer's blobs."""
    layer, x, y = node.layer, node.bottom, node.top
    if len(weight.shape) < 2:
        return 0
    if isinstance(layer, ConvolutionBase):
        positions = x if isinstance(layer, Deconvolution) else y
        return sum(blob.count for blob in positions) // weight.shape[0]
    if isinstance(layer, InnerProduct):
        return y[0].count // y[0].shape[-1]
    if isinstance(layer, Recurrent):
        steps, streams = x[1].shape
        return streams * (1 if weight is layer.ws else steps)
    return 0


def multiply_adds(node: Node) -> int:
    return sum(blob.count * weight_uses(node, blob) for blob in node.layer.blobs)
