"""Setting a message's fields from Python's values."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from google.protobuf.message import Message

from pycaffe_lite.errors import NetError, suggestion


class _Buildable(Protocol):
    def to_proto(self) -> Any: ...


Definition = Message | _Buildable
"""A net or a solver that is in no file: a message, or a NetSpec."""


def field_named(message: Any, name: str) -> Any:
    if name not in (fields := message.DESCRIPTOR.fields_by_name):
        raise NetError(f"{message.DESCRIPTOR.name} has no field '{name}'{suggestion(name, fields)}")
    return fields[name]


def assign_proto(proto: Any, name: str, val: Any) -> None:
    """Sets a field. A dict fills a message, and a repeated field takes one value or several."""
    field, target = field_named(proto, name), getattr(proto, name)
    val = val.tolist() if isinstance(val, np.ndarray | np.generic) else val
    try:
        if hasattr(target, "extend"):
            for item in val if isinstance(val, list | tuple | range) else [val]:
                if field.message_type:
                    _fill(target.add(), item)
                else:
                    target.append(_scalar(field, item))
        elif field.message_type:
            _fill(target, val)
        else:
            setattr(proto, name, _scalar(field, val))
    except (TypeError, ValueError) as error:
        raise NetError(f"{name} cannot be {val!r}: {error}") from None


def _scalar(field: Any, value: Any) -> Any:
    """Protobuf once took a boolean for a number, as in `pad=is_padded`."""
    return (
        int(value) if isinstance(value, bool | np.bool) and field.type != field.TYPE_BOOL else value
    )


def _fill(message: Any, settings: object) -> None:
    if isinstance(settings, Message):
        message.MergeFrom(settings)
    elif isinstance(settings, Mapping):
        for name, value in settings.items():
            assign_proto(message, name, value)
    else:
        raise TypeError("it takes a dict")


def as_message(definition: Any) -> Any:
    """A NetSpec's message. Anything else comes back as it is."""
    return definition.to_proto() if hasattr(definition, "to_proto") else definition
