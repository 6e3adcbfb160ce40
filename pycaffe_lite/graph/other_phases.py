"""What cutting units out of a net must respect in the layers of its other phases and stages."""

from pycaffe_lite.core import Role
from pycaffe_lite.graph.graph import Graph, Op
from pycaffe_lite.graph.phases import in_phase
from pycaffe_lite.schema import messages as pb


def unfrozen_norms(spec: pb.NetParameter) -> set[str]:
    """The layers that use each batch's statistics in TEST."""
    return {op.spec.name for op in in_phase(spec, None, pb.TEST).having(Role.BATCH_STATISTICS)}


def pinned_blobs(spec: pb.NetParameter) -> dict[str, str]:
    """The blobs that must keep their channels, each with the reason."""
    in_test = set(map(_signature, in_phase(spec, None, pb.TEST).ops))
    followed = {
        _signature(op)
        for op in in_phase(spec, None).ops
        if not op.is_a(Role.SCORER) and not any(op.spec.loss_weight)
        # A dead unit's value is read after all in-place layers, so those must also exist in TEST.
        if _signature(op) in in_test or 0 not in op.in_place
    }
    others = [
        op.spec
        for op in Graph(spec.layer).ops
        if _signature(op) not in followed and not (op.is_a(Role.IDENTITY) and op.in_place)
    ]
    pinned = {
        name: f"layer '{layer.name}' ({layer.type}) needs all its channels"
        for layer in others
        for name in (*layer.bottom, *layer.top)
    }
    sharers = {param.name: layer.name for layer in others for param in layer.param if param.name}
    return pinned | {
        name: f"layer '{layer.name}' has shared weights with '{sharers[param.name]}'"
        for layer in spec.layer
        for param in layer.param
        if sharers.get(param.name, layer.name) != layer.name
        for name in (*layer.bottom, *layer.top)
    }


def _signature(op: Op) -> bytes:
    """The same for two definitions of a layer that differ only in how it trains."""
    (spec := op.layer.inference_spec(freeze_statistics=True)).ClearField("param")
    return bytes(spec.SerializePartialToString(deterministic=True))
