"""Which layers exist in a given phase, level and set of stages."""

from pycaffe_lite.core.layer import describe
from pycaffe_lite.errors import NetError
from pycaffe_lite.schema import messages as pb


def active_layers(net: pb.NetParameter) -> list[pb.LayerParameter]:
    """Copies of the layers that the net's `state` admits, each with its phase filled in."""
    for layer in net.layer:
        if layer.include and layer.exclude:
            raise NetError(f"{describe(layer)}: give either include or exclude rules, not both")
    layers = [pb.copy_of(layer) for layer in net.layer if is_admitted(layer, net.state)]
    for layer in layers:
        if not layer.HasField("phase"):
            layer.phase = net.state.phase
    return layers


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
