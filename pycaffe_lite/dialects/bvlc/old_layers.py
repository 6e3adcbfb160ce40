"""The two old forms of a layer, both listed under `layers`, as today's `layer`.

V1 is `layers { type: CONVOLUTION }`, and V0 is `layers { layer { type: "conv" } }`.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from pycaffe_lite.errors import FileError, suggestion
from pycaffe_lite.schema import messages as pb

# A V1 type's other names follow the rule INNER_PRODUCT → InnerProduct.
_IRREGULAR_V1_TYPES = {
    "NONE": "",
    "ABSVAL": "AbsVal",
    "ARGMAX": "ArgMax",
    "BNLL": "BNLL",
    "HDF5_DATA": "HDF5Data",
    "HDF5_OUTPUT": "HDF5Output",
    "IM2COL": "Im2col",
    "LRN": "LRN",
    "MVN": "MVN",
    "RELU": "ReLU",
    "SOFTMAX_LOSS": "SoftmaxWithLoss",
    "TANH": "TanH",
}
# V1 has a list for each of these settings, with an entry for each blob.
_PARAM_FIELDS = {
    "param": "name",
    "blob_share_mode": "share_mode",
    "blobs_lr": "lr_mult",
    "weight_decay": "decay_mult",
}
_TRANSFORM_FIELDS = ("scale", "mean_file", "crop_size", "mirror")

# A V0 type is its V1 type in lower case, except for these.
_IRREGULAR_V0_TYPES = {
    "conv": "CONVOLUTION",
    "images": "IMAGE_DATA",
    "innerproduct": "INNER_PRODUCT",
    "pool": "POOLING",
}
_V0_FIELDS = {
    "batchsize": "batch_size",
    "biasterm": "bias_term",
    "cropsize": "crop_size",
    "kernelsize": "kernel_size",
    "meanfile": "mean_file",
    "shuffle_images": "shuffle",
}


def upgraded_layers(layers: Sequence[pb.V1LayerParameter]) -> Iterator[pb.LayerParameter]:
    """Changes `layers` on the way."""
    for layer in _without_padding(layers):
        if layer.HasField("layer"):
            _v0_to_v1(layer)
        yield _v1_to_today(layer)


def is_padding(layer: pb.V1LayerParameter) -> bool:
    return bool(layer.layer.type == "padding")


def _without_padding(layers: Sequence[pb.V1LayerParameter]) -> Iterator[pb.V1LayerParameter]:
    """A V0 `padding` layer becomes the `pad` of the layers that read it."""
    paddings: dict[str, pb.V1LayerParameter] = {}
    for layer in layers:
        for padding in [paddings[name] for name in layer.bottom if name in paddings]:
            if layer.layer.type not in ("conv", "pool") or len(layer.bottom) != 1:
                raise FileError(
                    f"padding layer '{padding.layer.name}' can feed only a conv or pool layer "
                    "with one bottom"
                )
            layer.layer.pad += padding.layer.pad
            layer.bottom[0] = padding.bottom[0]
        for name in layer.top:
            paddings.pop(name, None)
        if not is_padding(layer):
            yield layer
        elif len(layer.bottom) == len(layer.top) == 1:
            paddings[layer.top[0]] = layer
        else:
            raise FileError(f"padding layer '{layer.layer.name}' needs one bottom and one top")


def _v0_to_v1(layer: pb.V1LayerParameter) -> None:
    """V0 has all settings in one flat list. Those that mean nothing to the type are dropped."""
    flat, types = layer.layer, pb.V1LayerParameter.LayerType
    kind = _IRREGULAR_V0_TYPES.get(flat.type, str(flat.type).upper())
    if kind not in types.DESCRIPTOR.values_by_name:
        known = [*map(str.lower, types.keys()), *_IRREGULAR_V0_TYPES]
        hint = suggestion(str(flat.type), known)
        raise FileError(f"layer '{flat.name}' has the unknown type '{flat.type}'{hint}")
    block = "convolution_param" if kind == "IM2COL" else f"{kind.lower()}_param"
    for field, value in flat.ListFields():
        name = _V0_FIELDS.get(field.name, field.name.removeprefix("det_"))
        if name == "type":
            layer.type = types.Value(kind)
        elif name in _TRANSFORM_FIELDS:
            _assign(layer.transform_param, name, value)
        elif hasattr(layer, name):
            _assign(layer, name, value)
        elif hasattr(getattr(layer, block, None), name):
            _assign(getattr(layer, block), name, value)
    layer.ClearField("layer")


def _v1_to_today(old: pb.V1LayerParameter) -> pb.LayerParameter:
    kind = pb.enum_name(old, "type")
    if kind in ("DATA", "IMAGE_DATA", "WINDOW_DATA"):
        block = getattr(old, f"{kind.lower()}_param")
        for name in filter(block.HasField, _TRANSFORM_FIELDS):
            setattr(old.transform_param, name, getattr(block, name))
            block.ClearField(name)

    layer = pb.LayerParameter()
    for field, value in old.ListFields():
        if field.name == "type":
            layer.type = _IRREGULAR_V1_TYPES.get(kind, kind.title().replace("_", ""))
        elif field.name in _PARAM_FIELDS:
            layer.param.extend(pb.ParamSpec() for _ in value[len(layer.param) :])
            for param, setting in zip(layer.param, value, strict=False):
                setattr(param, _PARAM_FIELDS[field.name], setting)
        else:
            _assign(layer, field.name, value)
    return layer


def _assign(message: Any, name: str, value: Any) -> None:
    """Sets a field of any kind. One number may go into a list, as a `kernel_size` does."""
    present = getattr(message, name)
    if hasattr(present, "CopyFrom"):
        present.CopyFrom(value)
    elif hasattr(present, "extend"):
        present.extend([value] if isinstance(value, int) else value)
    else:
        setattr(message, name, value)
