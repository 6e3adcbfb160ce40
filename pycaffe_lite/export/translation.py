"""Lowers a net's layers in order, and notes where each tensor of the graph lies in the net."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pycaffe_lite.core import Layer
from pycaffe_lite.errors import CaffeError, ExportError
from pycaffe_lite.export.onnx_graph import Dims, OnnxGraph, Tensor
from pycaffe_lite.export.preprocessing import Preprocessing
from pycaffe_lite.export.registry import LOWERINGS, as_lowered, kind_of
from pycaffe_lite.graph.merging import foldable
from pycaffe_lite.net import Net
from pycaffe_lite.net.node import Node


@dataclass(eq=False)
class Checkpoint:
    """`value` should equal a top of `node`, just after that has run."""

    value: Tensor
    node: Node
    top: int
    layers: list[Layer]
    """The node's layer, after those that it is folded into."""
    bottoms: list[Tensor]


@dataclass
class Translation:
    graph: OnnxGraph
    inputs: dict[str, Tensor]
    blobs: dict[str, Tensor] = field(default_factory=dict)
    """The last value of each blob that folding has spared."""
    checkpoints: list[Checkpoint] = field(default_factory=list)

    def record(
        self, node: Node, bottoms: list[Tensor], tops: list[Tensor], *, is_folded: bool
    ) -> None:
        layers = [node.layer]
        if is_folded:  # The bottom's tensor now holds the top's values.
            earlier = [point for point in self.checkpoints if point.value is bottoms[0]]
            self.checkpoints = [point for point in self.checkpoints if point not in earlier]
            self.blobs = {name: v for name, v in self.blobs.items() if v is not bottoms[0]}
            layers, bottoms = [*earlier[0].layers, node.layer], earlier[0].bottoms
        self.blobs.update(zip(node.layer.spec.top, tops, strict=True))
        self.checkpoints += [Checkpoint(y, node, i, layers, bottoms) for i, y in enumerate(tops)]


def translate(
    graph: OnnxGraph,
    net: Net,
    outputs: Sequence[str],
    dims: Mapping[str, Dims],
    preprocessing: Mapping[str, Preprocessing],
) -> Translation:
    as_bytes = {name for name, steps in preprocessing.items() if steps.takes_bytes}
    inputs = {n: Tensor(n, dtype=np.uint8 if n in as_bytes else np.float32) for n in net.inputs}
    result, refused = Translation(graph, inputs), defaultdict(list)
    tops = [
        preprocessing[n].lower(graph, x) if n in preprocessing else x for n, x in inputs.items()
    ]
    result.record(net.nodes[0], [], tops, is_folded=False)
    private = foldable(net.graph, outputs)
    for node in net.nodes[1:]:
        spec = node.layer.spec
        bottoms = [result.blobs[name] for name in spec.bottom]
        for value, x in zip(node.op.bottoms, bottoms, strict=True):
            x.shape = net.blobs[value.name].shape
            x.dynamic = frozenset(i for i, n in enumerate(dims[value.name]) if isinstance(n, str))
            x.affine = x.affine if value in private else None
        affine = node.layer.channel_affine() if bottoms and bottoms[0].affine else None
        try:
            tops = [bottoms[0].fold(*affine)] if affine else lower(graph, node, bottoms)
        except CaffeError as error:
            refused[str(error)].append(str(node.layer))
            tops = [Tensor(name) for name in spec.top]
        result.record(node, bottoms, tops, is_folded=bool(affine))
    if refused:
        raise ExportError("; ".join(f"{', '.join(who)}: {why}" for why, who in refused.items()))
    return result


def lower(graph: OnnxGraph, node: Node, bottoms: Sequence[Tensor]) -> list[Tensor]:
    graph.scope, graph.top_shapes = node.layer.name, [top.shape for top in node.top]
    made = LOWERINGS[kind_of(node.layer)](graph, as_lowered(node.layer), *bottoms)
    tops = list(made) if isinstance(made, Sequence) else [made]
    if [type(top) for top in tops] != [Tensor] * len(node.top):
        raise ExportError(f"its lowering must return a Tensor for each of {len(node.top)} tops")
    return tops
