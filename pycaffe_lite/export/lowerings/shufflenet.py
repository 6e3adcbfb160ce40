"""ShuffleNet's layer."""

from pycaffe_lite.dialects.shufflenet import ShuffleChannel
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.registry import lowers


@lowers("ShuffleChannel")
def shuffle_channel(g: OnnxGraph, layer: ShuffleChannel, x: Tensor) -> Tensor:
    _, channels, *space = g.sizes(x)
    grouped = g.reshape(x, [0, layer.groups, channels // layer.groups, -1])
    return g.reshape(g.op("Transpose", grouped, perm=layer.order), [0, channels, *space])
