"""The definition that a .caffemodel holds, for an export without a prototxt.

A binary file names fields by number, and forks reuse numbers. So a setting counts only where no
fork can have meant another.
"""

from collections.abc import Container, Iterable, Iterator
from typing import Any

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from pycaffe_lite.core import Role
from pycaffe_lite.errors import ExportError, FileError
from pycaffe_lite.files import StrPath
from pycaffe_lite.graph import Graph, Op
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.binary import read_binary_net

_REUSED_NUMBERS = range(132, 9000)
"""Of a layer's blocks of settings. Most forks branched off before Caffe had given these out."""
_BLOCKS_OF_OTHER_NAMES = {"lstm": "recurrent", "rnn": "recurrent"}
_ADVICE = "give its prototxt with --model"


def read_stored_definition(path: StrPath, inputs: Iterable[str]) -> pb.NetParameter:
    """An old file does not declare its inputs, so those named are added where they are missing."""
    try:
        net = read_binary_net(path)
    except FileError as error:
        raise ExportError(f"{error}; if a fork wrote it, {_ADVICE}") from None
    if not all(layer.type for layer in net.layer) or not any(layer.top for layer in net.layer):
        raise ExportError(f"{path} holds no whole definition; {_ADVICE}")
    for layer in net.layer:  # Caffe saves only the layers of the phase that ran.
        del layer.blobs[:], layer.include[:], layer.exclude[:]
    graph = Graph(net.layer)
    unmade = (x.name for op in graph.ops for x in op.bottoms if x not in graph.producers)
    if missing := list(dict.fromkeys(unmade)):
        if shapeless := [name for name in missing if name not in inputs]:
            raise ExportError(
                f"{path} does not hold the shape of '{shapeless[0]}'; give it, "
                f"as in --shape {shapeless[0]}=1,3,224,224"
            )
        net.layer.insert(0, pb.LayerParameter(name="input", type="Input", top=missing))
    was_training = any(x.HasField("phase") and x.phase == pb.TRAIN for x in net.layer)
    net.state.phase = pb.TRAIN if was_training else pb.TEST
    return net


def refuse_uncertain(ops: Iterable[Op], path: StrPath, *, with_sources: bool) -> None:
    for op in ops:
        if with_sources or not op.is_a(Role.SOURCE):
            for what in (*_unknown_fields(op.spec), *_foreign_blocks(op.spec)):
                raise ExportError(
                    f"{path}: {op.layer} has {what}, which cannot be read for certain, "
                    f"since a fork wrote it; {_ADVICE}"
                )


def refuse_unclaimed(ignored: Container[str], ops: Iterable[Op], path: StrPath) -> None:
    """Old files give a layer's type as a number too."""
    for name in (op.layer.name for op in ops if op.layer.name in ignored):
        raise ExportError(f"{path} has blobs for '{name}', whose type takes none; {_ADVICE}")


def _unknown_fields(message: Any) -> Iterator[str]:
    if unknown := UnknownFieldSet(message):
        yield f"field {unknown[0].field_number} in its {message.DESCRIPTOR.name}"
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if isinstance(value, Message) else value:
                yield from _unknown_fields(inner)


def _foreign_blocks(layer: pb.LayerParameter) -> Iterator[str]:
    own = _BLOCKS_OF_OTHER_NAMES.get(layer.type.lower(), layer.type.lower())
    for field, _ in layer.ListFields():
        if field.number in _REUSED_NUMBERS and field.name.replace("_", "") != f"{own}param":
            yield f"settings under the number {field.number}"
