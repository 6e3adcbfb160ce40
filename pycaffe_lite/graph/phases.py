"""Which layers exist in a given phase, level and set of stages."""

from pathlib import Path

from pycaffe_lite.core import NetError
from pycaffe_lite.core.layer import describe
from pycaffe_lite.graph.graph import Graph, Op
from pycaffe_lite.schema import messages as pb


def in_phase(net: pb.NetParameter, defined_in: Path | None, phase: int | None = None) -> Graph:
    """The layers that the net's `state` admits, in that state's phase or in another."""
    graph, state = Graph([], defined_in), pb.copy_of(net.state)
    state.MergeFrom(pb.NetState(phase=phase))
    for layer in net.layer:
        add_if_admitted(graph, layer, state)
    return graph


def add_if_admitted(graph: Graph, layer: pb.LayerParameter, state: pb.NetState) -> Op | None:
    if layer.include and layer.exclude:
        raise NetError(f"{describe(layer)}: give either include or exclude rules, not both")
    if not is_admitted(layer, state):
        return None
    (spec := pb.LayerParameter(phase=state.phase)).MergeFrom(layer)
    return graph.add(spec)


def is_admitted(layer: pb.LayerParameter, state: pb.NetState) -> bool:
    if layer.include:
        return any(_matches(rule, state) for rule in layer.include)
    return not any(_matches(rule, state) for rule in layer.exclude)


def _matches(rule: pb.NetStateRule, state: pb.NetState) -> bool:
    stages = set(state.stage)
    return (
        (not rule.HasField("phase") or rule.phase == state.phase)
        and (not rule.HasField("min_level") or state.level >= rule.min_level)
        and (not rule.HasField("max_level") or state.level <= rule.max_level)
        and stages.issuperset(rule.stage)
        and stages.isdisjoint(rule.not_stage)
    )
