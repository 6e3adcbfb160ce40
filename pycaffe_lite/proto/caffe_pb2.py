"""The names that protoc would generate for caffe.proto."""

from typing import Any

from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from pycaffe_lite.schema import messages as _messages

DESCRIPTOR = _messages.NetParameter.DESCRIPTOR.file

for _name in DESCRIPTOR.message_types_by_name:
    globals()[_name] = getattr(_messages, _name)
for _name, _enum in DESCRIPTOR.enum_types_by_name.items():
    globals()[_name] = EnumTypeWrapper(_enum)
    globals().update({value.name: value.number for value in _enum.values})


def __getattr__(name: str) -> Any:
    """Type checkers cannot see the names made above, but accept any name if this exists."""
    raise AttributeError(f"Caffe's schema has nothing named {name}")
