"""The message classes of proto/*.proto and of the dialects, as attributes of this module.

They live in a private descriptor pool, so another library's caffe.proto can load beside them.
"""

import re
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

TRAIN, TEST = 0, 1
PHASE_NAMES = ("TRAIN", "TEST")
_FORK_PACKAGE = re.compile(r"(?<=^\.caffe\.)[a-z0-9_]+\.")


def _compiled(path: Path) -> Any:
    return descriptor_pb2.FileDescriptorSet.FromString(path.read_bytes()).file


def _merge(messages: Any, added: Any) -> None:
    """A fork's message with the name of an earlier one adds to that, as does an enum in it."""
    known = {message.name: message for message in messages}
    for new in added:
        for field in new.field:
            if field.type_name:
                field.type_name = _FORK_PACKAGE.sub("", field.type_name)
        old = known.get(new.name) or messages.add(name=new.name)
        old.field.extend(field for field in new.field if field not in old.field)
        enums = {enum.name: enum for enum in old.enum_type}
        for enum in new.enum_type:
            values = (enums.get(enum.name) or old.enum_type.add(name=enum.name)).value
            values.extend(value for value in enum.value if value not in values)


_HERE = Path(__file__).parent
_caffe, _weights = _compiled(_HERE / "caffe.binpb")
for _fragment in sorted(_HERE.parent.glob("dialects/*/schema.binpb")):
    _merge(_caffe.message_type, _compiled(_fragment)[0].message_type)

POOL = descriptor_pool.DescriptorPool()
for _file in _caffe, _weights:
    POOL.Add(_file)
    for _message in _file.message_type:
        _class = message_factory.GetMessageClass(
            POOL.FindMessageTypeByName(f"caffe.{_message.name}")
        )
        _class.__module__ = __name__  # Where pickle looks for it.
        globals()[_message.name] = _class


def __getattr__(name: str) -> Any:
    """Type checkers cannot see the classes made above, but accept any name if this exists."""
    raise AttributeError(f"Caffe's schema has no message named {name}")


def enum_name(message: Any, field: str) -> str:
    """The name of the value that an enum field holds."""
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    return str(values[getattr(message, field)].name)


def copy_of(message: Any) -> Any:
    duplicate = type(message)()
    duplicate.CopyFrom(message)
    return duplicate
