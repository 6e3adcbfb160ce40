"""The layer types, by name."""

from collections.abc import Callable
from typing import TypeVar

from pycaffe_lite.core.layer import Layer
from pycaffe_lite.errors import NetError, suggestion
from pycaffe_lite.schema import messages as pb

_LAYER_CLASSES: dict[str, type[Layer]] = {}
LayerClass = TypeVar("LayerClass", bound=type[Layer])


def register(type_name: str) -> Callable[[LayerClass], LayerClass]:
    def add(cls: LayerClass) -> LayerClass:
        _LAYER_CLASSES[type_name] = cls
        return cls

    return add


def layer_class(spec: pb.LayerParameter) -> type[Layer]:
    if spec.type not in _LAYER_CLASSES:
        hint = suggestion(spec.type, _LAYER_CLASSES)
        raise NetError(f"layer '{spec.name}' has the unknown type '{spec.type}'{hint}")
    return _LAYER_CLASSES[spec.type]


def layer_type_list() -> list[str]:
    return sorted(_LAYER_CLASSES)
