"""What `shrink` must know of the layers in other phases and stages, which it does not run."""

from pycaffe_lite.layer_types.normalization import uses_global_stats
from pycaffe_lite.net.deploy import is_scorer, without_training
from pycaffe_lite.net.filtering import active_layers
from pycaffe_lite.net.splits import is_in_place
from pycaffe_lite.schema import messages as pb


def unfrozen_norms(spec: pb.NetParameter) -> set[str]:
    """The BatchNorm layers that use each batch's statistics in TEST."""
    return {
        layer.name
        for layer in _test_layers(spec)
        if layer.type == "BatchNorm" and not uses_global_stats(layer)
    }


def pinned_blobs(spec: pb.NetParameter) -> dict[str, str]:
    """The blobs that must keep their channels, each with the reason."""
    in_test = set(map(_function, _test_layers(spec)))
    followed = {
        _function(layer)
        for layer in active_layers(spec)
        if not is_scorer(layer) and not any(layer.loss_weight)
        # A constant is read after every layer in place, so each of those has to be there in TEST.
        if _function(layer) in in_test or not is_in_place(layer, 0)
    }
    others = [x for x in spec.layer if _function(x) not in followed and not _changes_nothing(x)]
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


def _test_layers(spec: pb.NetParameter) -> list[pb.LayerParameter]:
    spec = pb.copy_of(spec)
    spec.state.phase = pb.TEST
    return active_layers(spec)


def _changes_nothing(layer: pb.LayerParameter) -> bool:
    return layer.type == "Dropout" and is_in_place(layer, 0) and layer.dropout_param.scale_train


def _function(layer: pb.LayerParameter) -> bytes:
    """The same for two definitions of a layer that differ only in how it trains."""
    layer = without_training(pb.copy_of(layer))
    layer.ClearField("param")
    if layer.type == "BatchNorm":
        layer.batch_norm_param.use_global_stats = True
        layer.batch_norm_param.moving_average_fraction = 1
    if layer.dropout_param.scale_train:
        layer.ClearField("dropout_param")
    return bytes(layer.SerializePartialToString(deterministic=True))
