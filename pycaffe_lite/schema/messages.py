"""The message classes of proto/*.proto, as attributes of this module.

They live in a private descriptor pool, so another library's caffe.proto can load beside them.
"""

from importlib.resources import files
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

TRAIN, TEST = 0, 1
PHASE_NAMES = ("TRAIN", "TEST")

POOL = descriptor_pool.DescriptorPool()
for _file in descriptor_pb2.FileDescriptorSet.FromString(
    files("pycaffe_lite.schema").joinpath("caffe.binpb").read_bytes()
).file:
    POOL.Add(_file)
    for _message in _file.message_type:
        _class = message_factory.GetMessageClass(
            POOL.FindMessageTypeByName(f"caffe.{_message.name}")
        )
        _class.__module__ = __name__  # Where pickle looks for it.
        globals()[_message.name] = _class


def __getattr__(name: str) -> Any:
    """It also tells type checkers that the names above exist."""
    raise AttributeError(f"Caffe's schema has no message named {name}")


def enum_name(message: Any, field: str) -> str:
    """The name of the value that an enum field holds."""
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    return str(values[getattr(message, field)].name)


def copy_of(message: Any) -> Any:
    duplicate = type(message)()
    duplicate.CopyFrom(message)
    return duplicate
