"""CTPN's Python layer."""

from pycaffe_lite.dialects.ctpn import ProposalLayer
from pycaffe_lite.export.onnx_graph import OnnxGraph, Tensor
from pycaffe_lite.export.regions import by_anchor, clipped, image_info
from pycaffe_lite.export.registry import lowers, samples
from pycaffe_lite.layer_types.proposals import INCLUSIVE

samples("ctpn/Python", bottom=2)(image_info)


@lowers("ctpn/Python")
def text_proposals(g: OnnxGraph, layer: ProposalLayer, *bottoms: Tensor) -> list[Tensor]:
    anchors, scores, offsets = by_anchor(g, layer, *bottoms)
    x1, y1, x2, y2 = g.ops("Split", 4, g.op("Sub", anchors, g.floats(INCLUSIVE)), axis=2)
    shift, growth = g.ops("Split", 2, offsets, axis=2)
    height = g.affine(g.op("Sub", y2, y1), 1, 1)
    middle = g.op("Add", g.affine(g.op("Add", y1, y2), 0.5), g.op("Mul", shift, height))
    half = g.affine(g.op("Mul", g.op("Exp", growth), height), 0.5)
    boxes = g.op("Concat", x1, g.op("Sub", middle, half), x2, g.op("Add", middle, half), axis=2)
    return [g.reshape(clipped(g, boxes, bottoms[2]), [-1, 4]), g.reshape(scores, [-1, 1])]
