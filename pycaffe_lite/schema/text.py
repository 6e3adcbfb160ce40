"""Reading prototxt files."""

import re
from typing import Any

from google.protobuf import text_format

from pycaffe_lite.errors import FileError, suggestion
from pycaffe_lite.files import StrPath, as_bytes, read_text, write_bytes
from pycaffe_lite.plugins import load_installed_plugins
from pycaffe_lite.schema import messages as pb
from pycaffe_lite.schema.plugin_blocks import PLUGIN_BLOCKS, packed, unpacked
from pycaffe_lite.schema.spelling import respelled
from pycaffe_lite.schema.upgrade import upgrade_net, upgrade_solver

MAX_PROTOTXT_BYTES = 64 * 2**20
_MAX_QUOTED_CHARACTERS = 200
ABSENT_TYPES: dict[str, str] = {}
"""Layer types that we lack, each with the repository that has it."""


def read_net(path: StrPath) -> pb.NetParameter:
    spec = parse_file(path, pb.NetParameter())
    upgrade_net(spec, str(path))
    return spec


def read_solver(path: StrPath) -> pb.SolverParameter:
    spec = parse_file(path, pb.SolverParameter())
    upgrade_solver(spec, str(path))
    return spec


def write_prototxt(path: StrPath, message: Any) -> None:
    write_bytes(path, as_bytes(unpacked(text_format.MessageToString(message, as_utf8=True))))


def read_prototxt(path: StrPath) -> str:
    text = read_text(path, MAX_PROTOTXT_BYTES)
    if "\0" in text:
        raise FileError(f"{path} is not a prototxt: it is a binary file, or text saved as UTF-16")
    load_installed_plugins()
    return packed(respelled(text))


def parse_file(path: StrPath, message: Any) -> Any:
    text = read_prototxt(path)
    try:
        text_format.Parse(text, message)
    except text_format.ParseError as error:
        place = f"{path}:{error.GetLine()}" if error.GetLine() else str(path)
        raise FileError(f"{place}: {explain(error)}{_absent_type_in(text)}") from None
    if missing := message.FindInitializationErrors():
        raise FileError(f"{path}: missing {', '.join(missing)}")
    return message


def why_absent(type_name: str) -> str:
    """The end of a message about an unknown type, if it is a known fork's."""
    if type_name not in ABSENT_TYPES:
        return ""
    return (
        f"; it comes from {ABSENT_TYPES[type_name]}, and is not built in. To add it, write a "
        f'plug-in with @caffe.register_layer("{type_name}") and give --plugin (docs/plugins.md)'
    )


def _absent_type_in(text: str) -> str:
    """Parsing stops at a fork's block of settings, but the cause is the layer that has it."""
    for name in re.findall(r'\btype\s*:\s*"(\w+)"', text):
        if name in ABSENT_TYPES and name not in PLUGIN_BLOCKS:
            return f". The file has the unknown type '{name}'{why_absent(name)}"
    return ""


def explain(error: text_format.ParseError) -> str:
    reason = re.sub(r"^\d+:\d+ : ", "", str(error))
    if unknown := re.search(r'Message type "([\w.]+)" has no field named "(\w+)"', reason):
        scope = pb.POOL.FindMessageTypeByName(unknown[1])
        if unknown[2] in PLUGIN_BLOCKS.values():
            return f"give {unknown[2]} as a block, directly inside a `layer`"
        hint = suggestion(unknown[2], [*scope.fields_by_name, *PLUGIN_BLOCKS.values()])
        return f"{scope.name} has no field '{unknown[2]}'{hint}"
    if unknown := re.search(r'Enum type "([\w.]+)" has no value named (\w+)', reason):
        choices = pb.POOL.FindEnumTypeByName(unknown[1]).values_by_name
        hint = suggestion(unknown[2], choices) or f"; the choices are {', '.join(choices)}"
        return f"unknown value {unknown[2]}{why_absent(unknown[2]) or hint}"
    if len(reason) > _MAX_QUOTED_CHARACTERS:  # Protobuf quotes the whole line.
        half = _MAX_QUOTED_CHARACTERS // 2
        reason = f"{reason[:half]} ... {reason[-half:]}"
    return reason.encode(errors="replace").decode()
