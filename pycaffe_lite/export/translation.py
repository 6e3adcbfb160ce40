"""Lowers a net's layers in order, and notes where each tensor of the graph lies in the net."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pycaffe_lite.core.layer import Layer
from pycaffe_lite.errors import CaffeError, ExportError
from pycaffe_lite.export.onnx_graph import Dims, OnnxGraph, Tensor
from pycaffe_lite.export.preprocessing import Preprocessing
from pycaffe_lite.export.registry import LOWERINGS, kind_of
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
        self, node: Node, bottoms: list[Tensor], tops: list[Tensor], *, folded: bool
    ) -> None:
        layers = [node.layer]
        if folded:  # The bottom's tensor now holds the top's values.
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
    inputs = {name: Tensor(name) for name in net.inputs}
    result, refused = Translation(graph, inputs), defaultdict(list)
    tops = [
        preprocessing[n].lower(graph, x) if n in preprocessing else x for n, x in inputs.items()
    ]
    result.record(net.nodes[0], [], tops, folded=False)
    for node in net.nodes[1:]:
        spec = node.layer.spec
        bottoms = [result.blobs[name] for name in spec.bottom]
        for name, x in zip(spec.bottom, bottoms, strict=True):
            x.shape = net.blobs[name].shape
            x.dynamic = frozenset(i for i, n in enumerate(dims[name]) if isinstance(n, str))
            if name in outputs and name not in spec.top:
                x.affine = None
        biases = [(x.affine[1], x.affine[1].constant) for x in bottoms[:1] if x.affine]
        try:
            tops = lower(graph, node, bottoms)
        except CaffeError as error:
            refused[str(error)].append(str(node.layer))
            tops = [Tensor(name) for name in spec.top]
        folded = any(bias.constant is not before for bias, before in biases)
        result.record(node, bottoms, tops, folded=folded)
    if refused:
        raise ExportError("; ".join(f"{', '.join(who)}: {why}" for why, who in refused.items()))
    return result


def lower(graph: OnnxGraph, node: Node, bottoms: Sequence[Tensor]) -> list[Tensor]:
    graph.scope, graph.top_shapes = node.layer.name, [top.shape for top in node.top]
    made = LOWERINGS[kind_of(node.layer.spec)](graph, node.layer, *bottoms)
    tops = list(made) if isinstance(made, Sequence) else [made]
    if [type(top) for top in tops] != [Tensor] * len(node.top):
        raise ExportError(f"its lowering must return a Tensor for each of {len(node.top)} tops")
    return tops
