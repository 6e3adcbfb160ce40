"""PSPNet's layers."""

from pycaffe_lite.dialects.pspnet.interp import Interp
from pycaffe_lite.export.lowerings.scaled_batch_norm import scaled_batch_norm
from pycaffe_lite.export.onnx_graph import END, OnnxGraph, Tensor
from pycaffe_lite.export.registry import lowers

lowers("pspnet/BN")(scaled_batch_norm)


@lowers("Interp")
def interp(g: OnnxGraph, layer: Interp, *bottoms: Tensor) -> Tensor:
    x, p = bottoms[0], layer.spec.interp_param
    shape = g.int64([*g.sizes(x)[:2], *layer.out_size(*(g.sizes(each)[2:] for each in bottoms))])
    for axis in (2, 3) if layer.cropped else ():
        x = g.slice(x, axis, layer.start, p.pad_end or END)
    settings = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    return g.op("Resize", x, None, None, shape, **settings)
